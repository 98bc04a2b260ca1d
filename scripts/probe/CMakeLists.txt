# Tells setup.sh what is installed. `result` has three lines: the CUDA runtime's major version, the NVIDIA
# libraries that are missing, and the other libraries that are missing.
cmake_minimum_required(VERSION 3.21...3.31)
project(probe CXX)
set(CMAKE_CXX_STANDARD 17)
list(PREPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/../../cmake")
include(pinned_libraries)

find_package(CUDARuntime 12 QUIET)
find_package(cuDNN 9.10 QUIET) # the simulator reads each plan back as JSON, which 9.8 refuses
if(NOT CUDARuntime_FOUND)
  set(CUDARuntime_VERSION_MAJOR "")
  set(missing_nvidia "CUDA and cuDNN")
elseif(NOT cuDNN_FOUND)
  set(missing_nvidia "cuDNN")
endif()

# A compiled library counts only if it links: one built for a newer libstdc++ does not.
set(main_of_Catch2 Catch2::Catch2WithMain)
set(main_of_benchmark benchmark::benchmark_main)
file(WRITE "${PROJECT_BINARY_DIR}/empty.cpp" "")
foreach(name IN LISTS convguard_tool_libraries convguard_test_libraries)
  convguard_find_library(${name})
  if(${name}_FOUND AND DEFINED main_of_${name})
    try_compile(${name}_links "${PROJECT_BINARY_DIR}/${name}" "${PROJECT_BINARY_DIR}/empty.cpp"
                LINK_LIBRARIES ${main_of_${name}})
    set(${name}_FOUND ${${name}_links})
  endif()
  if(NOT ${name}_FOUND)
    string(APPEND missing_libraries " ${name}")
  endif()
endforeach()

file(WRITE "${PROJECT_BINARY_DIR}/result" "${CUDARuntime_VERSION_MAJOR}\n${missing_nvidia}\n${missing_libraries}\n")
