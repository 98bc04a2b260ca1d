# What the simulator learns from gpus/ and from NVIDIA's headers when it is configured.

function(sim_status_rows result header prefix)
  set(pattern "^ *(${prefix}[A-Za-z0-9_]+)( +[A-Z_]+)? *= *([0-9]+)")
  file(STRINGS "${header}" lines REGEX "${pattern}")
  set(rows "")
  foreach(line IN LISTS lines)
    if(line MATCHES "${pattern}")
      string(APPEND rows "    {\"${CMAKE_MATCH_1}\", ${CMAKE_MATCH_3}},\n")
    endif()
  endforeach()
  set(${result} "${rows}" PARENT_SCOPE)
endfunction()

# Writes the cards, the names of statuses, and the driver releases.
function(sim_write_tables output)
  sim_status_rows(runtime_rows "${CUDARuntime_INCLUDE_DIR}/driver_types.h" "cudaError")
  sim_status_rows(driver_rows "${CUDARuntime_INCLUDE_DIR}/cuda.h" "CUDA_[ES][RU][RC][OC]")
  sim_status_rows(cudnn_rows "${cuDNN_INCLUDE_DIR}/cudnn_graph.h" "CUDNN_STATUS_")
  # The header gives these older, well-known names as aliases and not as numbers.
  string(APPEND cudnn_rows "    {\"CUDNN_STATUS_ALLOC_FAILED\", 4003},\n"
         "    {\"CUDNN_STATUS_ARCH_MISMATCH\", 3007},\n    {\"CUDNN_STATUS_MAPPING_ERROR\", 4006},\n"
         "    {\"CUDNN_STATUS_VERSION_MISMATCH\", 1002},\n")

  file(GLOB cards CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/gpus/*.json")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cards})
  foreach(card IN LISTS cards)
    cmake_path(GET card STEM name)
    file(READ "${card}" text)
    string(APPEND card_rows "    {\"${name}\", R\"json(${text})json\"},\n")
  endforeach()

  foreach(release major IN ZIP_LISTS sim_driver_releases sim_driver_majors)
    string(APPEND release_rows "    {\"${release}\", ${major}},\n")
  endforeach()
  configure_file(setup/tables.hpp.in "${output}" @ONLY)
endfunction()

# Writes a line for each function in NVIDIA's headers that the real libraries cannot serve without a device.
function(sim_write_device_calls output)
  file(READ "${CUDARuntime_INCLUDE_DIR}/cuda_runtime_api.h" runtime)
  string(REGEX MATCHALL "cudaError_t +CUDARTAPI +cuda[A-Za-z0-9_]+" calls "${runtime}")
  string(REGEX MATCHALL "__CUDART_API_PT(DS|SZ)\\(cuda[A-Za-z0-9_]+" per_thread "${runtime}")
  list(TRANSFORM per_thread REPLACE ".*PTDS.(.*)" "\\1_ptds")
  list(TRANSFORM per_thread REPLACE ".*PTSZ.(.*)" "\\1_ptsz")
  # The last two are what nvcc makes of <<<...>>> from CUDA 13 on.
  list(APPEND calls ${per_thread} __cudaLaunchKernel __cudaLaunchKernel_ptsz)
  foreach(part graph ops cnn adv)
    file(READ "${cuDNN_INCLUDE_DIR}/cudnn_${part}.h" header)
    string(REGEX MATCHALL "cudnn[A-Za-z0-9_]+\\([^()]*cudnnHandle_t" with_handle "${header}")
    list(TRANSFORM with_handle REPLACE "\\(.*" "")
    list(APPEND calls ${with_handle})
  endforeach()
  list(TRANSFORM calls REPLACE ".* " "")
  list(REMOVE_DUPLICATES calls)
  list(REMOVE_ITEM calls cudaRuntimeGetVersion)
  list(TRANSFORM calls REPLACE "(.+)" "SIM_UNSIMULATED(\\1)\n")
  string(JOIN "" lines ${calls})
  file(CONFIGURE OUTPUT "${output}" CONTENT "${lines}")
endfunction()
