# The doctor links nothing of NVIDIA's, so that it starts whatever is broken.
add_executable(
  convguard-doctor
  arguments.cpp binary.cpp checklist.cpp cure.cpp examination.cpp frameworks.cpp installers.cpp libraries.cpp
  main.cpp needs.cpp packages.cpp proof.cpp summary.cpp verdict.cpp)
convguard_program(convguard-doctor UNITY OPTIMIZE 0 INSTALL)
target_include_directories(convguard-doctor PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(convguard-doctor PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# It expects the releases that the rest was built with, and any where it is built without them.
if(cuDNN_FOUND AND CUDARuntime_FOUND)
  string(REGEX REPLACE "(.+)\\.(.+)\\.(.+)" "\\1 * 10000 + \\2 * 100 + \\3" cudnn "${cuDNN_VERSION}")
  string(REGEX REPLACE "(.+)\\.(.+)" "\\1 * 1000 + \\2 * 10" cuda "${CUDARuntime_VERSION}")
  math(EXPR cudnn "${cudnn}")
  math(EXPR cuda "${cuda}")
  target_compile_definitions(convguard-doctor PRIVATE DOCTOR_CUDNN_VERSION=${cudnn} DOCTOR_CUDA_VERSION=${cuda})
endif()

# It sees what the loader sees. Only libraries from pip's wheels, which no loader finds by itself, are
# put on its run path as they are on that of the programs built beside it.
foreach(folder IN ITEMS "${cuDNN_LIBRARY_DIR}" "${CUDARuntime_LIBRARY_DIR}")
  if(folder MATCHES "/nvidia/[^/]+/lib$")
    set_property(TARGET convguard-doctor APPEND PROPERTY BUILD_RPATH "${folder}")
    set_property(TARGET convguard-doctor APPEND PROPERTY INSTALL_RPATH "${folder}")
  endif()
endforeach()
