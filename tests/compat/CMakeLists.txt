set(sources drop_ins_test.cpp helpers_test.cpp options_test.cpp queries_test.cpp state_test.cpp)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(DLPACK_INCLUDE_DIR)
  list(APPEND sources dlpack_test.cpp)
endif()
convguard_add_test(
  compat_test
  SOURCES ${sources}
  LIBRARIES convguard_any_cudnn convguard::sim_control
  DEVICE any
  LABELS asan)
if(DLPACK_INCLUDE_DIR)
  target_include_directories(compat_test SYSTEM PRIVATE "${DLPACK_INCLUDE_DIR}")
endif()
convguard_test_command(compat_threads compat_test ARGS "[threads]" DEVICE simulator LABELS tsan)

add_executable(compat_plain plain.c)
convguard_program(compat_plain NO_SANITIZE)
target_link_libraries(compat_plain PRIVATE cuDNN::cuDNN CUDARuntime::cudart)

set(script "${CMAKE_CURRENT_SOURCE_DIR}/programs.sh")
set(preload "$<TARGET_FILE:convguard_preload>")
convguard_test_command(preload_plain "${script}" DEVICE any DEPENDS convguard_preload compat_plain
                       ARGS plain "${preload}" "$<TARGET_FILE:compat_plain>")
# The same program, with its convolution renamed to the drop-in.
add_executable(compat_renamed plain.c)
convguard_program(compat_renamed)
target_compile_definitions(compat_renamed PRIVATE cudnnConvolutionForward=convguardConvolutionForward)
target_link_libraries(compat_renamed PRIVATE convguard::compiled)
convguard_test_command(compat_reports "${script}" DEVICE any DEPENDS compat_renamed
                       ARGS drop-ins - "$<TARGET_FILE:compat_renamed>")
convguard_test_command(preload_faults "${script}" DEPENDS convguard_preload compat_plain convguard-sim
                       ARGS faults "${preload}" "$<TARGET_FILE:compat_plain>" "$<TARGET_FILE:convguard-sim>")
convguard_test_command(preload_releases "${script}" DEPENDS convguard_preload compat_plain convguard-sim
                       ARGS releases "${preload}" "$<TARGET_FILE:compat_plain>" "$<TARGET_FILE:convguard-sim>"
                            "${PROJECT_SOURCE_DIR}/.deps/cudnn-releases" ${CUDARuntime_VERSION_MAJOR})
set_tests_properties(preload_releases PROPERTIES SKIP_RETURN_CODE 4)
convguard_test_command(example_legacy_before "${script}" DEVICE any DEPENDS convguard_preload legacy_before
                       ARGS example "${preload}" "$<TARGET_FILE:legacy_before>" "${PROJECT_SOURCE_DIR}/examples")

add_library(compat_old_cudnn SHARED plug_in.c)
add_library(compat_plug_in MODULE plug_in.c)
add_executable(compat_plug_in_host plug_in.c)
foreach(target compat_old_cudnn compat_plug_in compat_plug_in_host)
  convguard_program(${target} NO_SANITIZE)
endforeach()
target_compile_definitions(compat_old_cudnn PRIVATE OLD_CUDNN)
target_compile_definitions(compat_plug_in PRIVATE PLUG_IN)
target_link_libraries(compat_plug_in PRIVATE compat_old_cudnn)
target_link_libraries(compat_plug_in_host PRIVATE ${CMAKE_DL_LIBS})
convguard_test_command(preload_plug_in "${script}" DEPENDS convguard_preload compat_plug_in compat_plug_in_host
                       ARGS plug-in "${preload}" "$<TARGET_FILE:compat_plug_in_host>" "$<TARGET_FILE:compat_plug_in>")
