# Registering tests with CTest.

# What each sanitizer run has to build: the programs of the tests that carry its label.
add_custom_target(asan-tests)
add_custom_target(tsan-tests)

# For `./run`: what the build uses, and where the checks that compile outside it find NVIDIA's headers.
file(WRITE "${PROJECT_BINARY_DIR}/nvidia.txt"
     "CUDA ${CUDARuntime_VERSION} (${CUDARuntime_LIBRARY_DIR}) and cuDNN ${cuDNN_VERSION} (${cuDNN_LIBRARY_DIR})\n")
string(JOIN "\n" folders ${cuDNN_INCLUDE_DIR} ${CUDARuntime_INCLUDE_DIRS})
file(CONFIGURE OUTPUT nvidia-includes.txt CONTENT "${folders}\n")

file(GENERATE OUTPUT nvidia-libraries.txt CONTENT "${cuDNN_LIBRARY}\n${CUDARuntime_LIBRARY}\n")

set(convguard_test_values DEVICE TIMEOUT)
set(convguard_test_lists ARGS SIM_ARGS LABELS DEPENDS ENVIRONMENT)

# convguard_test_command(<name> <target or program> [ARGS <arg>...] [DEVICE none|any|simulator]
#                        [SIM_ARGS <arg>...] [LABELS asan tsan] [DEPENDS <target>...]
#                        [ENVIRONMENT <name>=<value>...] [TIMEOUT <seconds>])
#
# Registers a command that passes by exiting with 0.
#   DEVICE    none: run it as it is (the default); any: on the GPU if there is one, else on the simulator;
#             simulator: always on the simulator
#   SIM_ARGS  options for convguard-sim
#   LABELS    asan joins the ASan and UBSan run, tsan the TSan run
#   DEPENDS   other targets that the test starts or loads
function(convguard_test_command name program)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "${convguard_test_values}" "${convguard_test_lists}")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Test ${name}: unknown arguments ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  if(TARGET "${program}")
    list(APPEND arg_DEPENDS ${program})
    set(program "$<TARGET_FILE:${program}>")
  endif()

  set(launcher "")
  if(arg_DEVICE MATCHES "^(any|simulator)$")
    set(launcher "$<TARGET_FILE:convguard-sim>" ${arg_SIM_ARGS} --)
    list(APPEND arg_DEPENDS convguard-sim)
    if(arg_DEVICE STREQUAL "any")
      list(PREPEND launcher "${PROJECT_SOURCE_DIR}/scripts/on-device.sh")
      list(APPEND arg_LABELS gpu)
    endif()
  elseif(arg_DEVICE AND NOT arg_DEVICE STREQUAL "none")
    message(FATAL_ERROR "Test ${name}: DEVICE is ${arg_DEVICE}; it takes none, any or simulator")
  endif()

  add_test(NAME ${name} COMMAND ${launcher} "${program}" ${arg_ARGS})
  # The cost makes the tests that may take longest start first.
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}"
                                          TIMEOUT ${arg_TIMEOUT} COST ${arg_TIMEOUT})
  # Catch2's summary when every case was skipped. Its exit status will not do: 4 also means four failures.
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "\ntest cases: +[0-9]+ \\| +[0-9]+ skipped\n")
  foreach(label asan tsan)
    if(label IN_LIST arg_LABELS AND arg_DEPENDS)
      add_dependencies(${label}-tests ${arg_DEPENDS})
    endif()
  endforeach()
endfunction()

# convguard_add_test(<name> SOURCES <file>... [LIBRARIES <target>...] [OPTIMIZE <level>]
#                    [any option of convguard_test_command])
#
# Builds a Catch2 executable as one translation unit, at -O0 by default, and registers it.
function(convguard_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OPTIMIZE;${convguard_test_values}"
                        "SOURCES;LIBRARIES;${convguard_test_lists}")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Test ${name}: unknown arguments ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT DEFINED arg_OPTIMIZE)
    set(arg_OPTIMIZE 0)
  endif()
  add_executable(${name} ${arg_SOURCES})
  convguard_program(${name} UNITY OPTIMIZE ${arg_OPTIMIZE})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} Catch2::Catch2WithMain)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  if(arg_DEPENDS)
    add_dependencies(${name} ${arg_DEPENDS})
  endif()

  set(options "")
  foreach(keyword IN LISTS convguard_test_values convguard_test_lists)
    if(DEFINED arg_${keyword})
      list(APPEND options ${keyword} ${arg_${keyword}})
    endif()
  endforeach()
  convguard_test_command(${name} ${name} ${options})
endfunction()
