convguard_add_test(shapes_test SOURCES shapes_test.cpp LIBRARIES convguard_shapes LABELS asan)

# These start the programs themselves, on the simulator where they need a device.
convguard_add_test(
  cli_test
  SOURCES cli_test.cpp cli_candidates_test.cpp cli_layers_test.cpp cli_lists_test.cpp cli_replay_test.cpp
          cli_rewrites_test.cpp examples_test.cpp without_cudnn_test.cpp
  LIBRARIES nlohmann_json::nlohmann_json
  ARGS "[cli]"
  DEPENDS convguard-cli convguard-sim)
target_compile_definitions(cli_test PRIVATE "PROGRAM_FOLDER=\"$<TARGET_FILE_DIR:convguard-cli>\""
                                            "GPU_FOLDER=\"${PROJECT_SOURCE_DIR}/gpus\""
                                            "LOG_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/logs\"")
set(cudnn_9_24 "${PROJECT_SOURCE_DIR}/.deps/cudnn-releases/9.24.0-cu${CUDARuntime_VERSION_MAJOR}/nvidia/cudnn/lib")
target_compile_definitions(cli_test PRIVATE "CUDNN_9_24=\"${cudnn_9_24}\"" "CUDNN_FOLDER=\"${cuDNN_LIBRARY_DIR}\""
                                            "CUDNN_IS_NEWER=$<VERSION_GREATER_EQUAL:${cuDNN_VERSION},9.25>")
convguard_test_command(real_card_rankings cli_test ARGS "[real-card]")
convguard_test_command(cli_lists_test cli_test ARGS "[lists]")
convguard_test_command(examples_test cli_test ARGS "[examples]")
