# find_package(convguard) defines convguard::convguard and convguard::compiled,
# with the CUDA runtime and cuDNN of this machine.
if(CMAKE_VERSION VERSION_LESS 3.21)
  set(convguard_FOUND FALSE)
  set(convguard_NOT_FOUND_MESSAGE "convguard needs CMake 3.21 or later")
  return()
endif()

include(CMakeFindDependencyMacro)

# A function, so that our finders leave the caller's CMAKE_MODULE_PATH even when find_dependency returns early.
function(_convguard_find_dependencies)
  list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  find_dependency(Threads)
  find_dependency(CUDARuntime 12)
  find_dependency(cuDNN 9)
  set(cuDNN_LIBRARY_DIR "${cuDNN_LIBRARY_DIR}" PARENT_SCOPE)
  set(_convguard_dependencies_found TRUE PARENT_SCOPE)
endfunction()

set(_convguard_dependencies_found FALSE)
_convguard_find_dependencies()
if(_convguard_dependencies_found)
  include("${CMAKE_CURRENT_LIST_DIR}/convguard-targets.cmake")
  include("${CMAKE_CURRENT_LIST_DIR}/compiled.cmake")
  _convguard_use_cudnn(convguard::convguard)
  _convguard_define_compiled()
else()
  set(convguard_FOUND FALSE)
  set(convguard_NOT_FOUND_MESSAGE
      "convguard needs threads, the CUDA runtime 12 or later (CUDAToolkit_ROOT) and cuDNN 9 or later (cuDNN_ROOT)")
endif()
unset(_convguard_dependencies_found)
