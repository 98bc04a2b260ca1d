# What pip builds: the doctor, convguard-exec and the CMake package. It needs neither CUDA nor cuDNN. See pyproject.toml.
set(CONVGUARD_INSTALL OFF) # the rules for the wheel are all here
set(CMAKE_SKIP_RPATH ON) # the doctor must see what the loader shows any program
include(cmake/package.cmake)
include(cmake/programs.cmake)
add_subdirectory(tools/doctor)
add_subdirectory(tools/exec)

if(NOT convguard_has_static_runtime)
  message(WARNING "There is no static libstdc++, so this wheel needs the compiler's shared one, or a later one")
endif()

install(TARGETS convguard-doctor DESTINATION "${SKBUILD_SCRIPTS_DIR}")
if(TARGET convguard-exec)
  install(TARGETS convguard-exec DESTINATION "${SKBUILD_SCRIPTS_DIR}")
  install(TARGETS convguard_preload DESTINATION "${SKBUILD_DATA_DIR}/lib/convguard")
endif()
