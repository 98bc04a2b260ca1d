convguard_add_test(
  environments_test
  SOURCES environments_test.cpp runs_test.cpp
  LIBRARIES convguard::headers nlohmann_json::nlohmann_json
  DEPENDS convguard-doctor convguard-exec convguard-sim legacy_after legacy_before)
target_compile_definitions(
  environments_test PRIVATE "BIN_FOLDER=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\"" "C_COMPILER=\"${CMAKE_C_COMPILER}\""
                            "TESTS_FOLDER=\"${PROJECT_SOURCE_DIR}/tests\""
                            "NVIDIA_FOLDERS=\"${cuDNN_LIBRARY_DIR}:${CUDARuntime_LIBRARY_DIR}\"")
