# What lets cuDNN list all its engines without a GPU, for `convguard plan` and the simulator.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

add_library(convguard_deviceless OBJECT cublaslt_stand_in.cpp dlsym_hook.cpp)
convguard_program(convguard_deviceless NO_SANITIZE)
target_compile_options(convguard_deviceless PRIVATE -O2) # in any build type: the hook depends on a tail call
target_include_directories(convguard_deviceless PUBLIC "${PROJECT_SOURCE_DIR}/tools")
target_link_libraries(convguard_deviceless PUBLIC ${CMAKE_DL_LIBS})
