convguard_add_test(
  tuning_test
  SOURCES autotune_test.cpp nearby_sizes_test.cpp cache_file_test.cpp cache_format_test.cpp cache_log_test.cpp
  LIBRARIES convguard_any_cudnn convguard::sim_control
  DEVICE simulator
  ARGS "~[any-device]"
  LABELS asan)
target_compile_definitions(tuning_test PRIVATE "VERSION_1_CACHE=\"${CMAKE_CURRENT_SOURCE_DIR}/version-1.cache\"")
convguard_test_command(tuning_on_device tuning_test DEVICE any ARGS "[any-device]" LABELS asan)
