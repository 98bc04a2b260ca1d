# Programs that know only cuDNN, under convguard-exec. Real frameworks are in ../frameworks.
add_executable(exec_test graph_test.cpp start_test.cpp transcript_test.cpp)
convguard_program(exec_test UNITY NO_SANITIZE OPTIMIZE 0)
target_include_directories(exec_test PRIVATE .. "${PROJECT_SOURCE_DIR}/tools")
target_link_libraries(exec_test PRIVATE cuDNN::cuDNN CUDARuntime::cudart convguard::sim_control Catch2::Catch2WithMain)

# A process for each tag, since the preload remembers what it has said and set aside.
foreach(tag launch words verify snapshot no-engine status memory tensorflow pool)
  set(options "")
  if(tag MATCHES "^(verify|snapshot)$")
    string(TOUPPER "CONVGUARD_${tag}=1" options)
  endif()
  convguard_test_command(exec_${tag} convguard-exec DEVICE simulator DEPENDS exec_test
                         ARGS -- "$<TARGET_FILE:exec_test>" "[${tag}]" ENVIRONMENT ${options})
endforeach()

convguard_test_command(exec_choosing_verified convguard-exec DEVICE simulator DEPENDS exec_test
                       ARGS --verify -- "$<TARGET_FILE:exec_test>" "[choosing]")

add_executable(exec_lookups lookups.c)
convguard_program(exec_lookups NO_SANITIZE)
target_link_libraries(exec_lookups PRIVATE ${CMAKE_DL_LIBS})
add_executable(exec_endings endings.cpp)
convguard_program(exec_endings NO_SANITIZE OPTIMIZE 0)
target_link_libraries(exec_endings PRIVATE cuDNN::cuDNN CUDARuntime::cudart Threads::Threads ${CMAKE_DL_LIBS})
foreach(name tensorflow tracer torch_python)
  add_library(exec_${name} MODULE stand_ins.c)
  convguard_program(exec_${name} NO_SANITIZE OPTIMIZE 0)
  string(TOUPPER ${name} macro)
  target_compile_definitions(exec_${name} PRIVATE ${macro})
  target_include_directories(exec_${name} SYSTEM PRIVATE "$<TARGET_PROPERTY:cuDNN::cuDNN,INTERFACE_INCLUDE_DIRECTORIES>"
                             "$<TARGET_PROPERTY:CUDARuntime::cudart,INTERFACE_INCLUDE_DIRECTORIES>")
  target_link_libraries(exec_${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(exec_${name} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY
                                                "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/../lib/stand-ins")
  add_dependencies(exec_test exec_${name})
endforeach()
target_compile_definitions(exec_test PRIVATE "TENSORFLOW_STAND_IN=\"$<TARGET_FILE:exec_tensorflow>\"")

foreach(mode launcher harmless neighbours musl endings transcripts operations installations)
  convguard_test_command(
    exec_${mode} "${CMAKE_CURRENT_SOURCE_DIR}/programs.sh"
    DEPENDS compat_plain convguard-cli convguard-exec convguard-sim exec_endings exec_lookups exec_test
    ARGS ${mode} "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" "${cuDNN_LIBRARY_DIR}" "${PROJECT_SOURCE_DIR}/.deps/cudnn-releases"
         ${CUDARuntime_VERSION_MAJOR})
endforeach()
set_tests_properties(exec_musl exec_installations PROPERTIES SKIP_RETURN_CODE 4)

# Each constant in the preload's stand-ins for NVIDIA's headers becomes an assertion.
set(abi "${PROJECT_SOURCE_DIR}/tools/exec/abi")
set(assertions "")
foreach(header "${abi}/cuda_types.h" "${abi}/cudnn_types.h")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
  file(READ "${header}" text)
  string(REGEX MATCHALL "(cuda|CUDNN_)[A-Za-z0-9_]+ = [0-9]+" constants "${text}")
  list(TRANSFORM constants REPLACE "(.+) = (.+)" "static_assert(\\1 == \\2)\n") # a semicolon would split the list
  string(JOIN "" assertions "${assertions}" ${constants})
endforeach()
string(REPLACE ")\n" ");\n" assertions "${assertions}")
file(CONFIGURE OUTPUT abi_constants.inc CONTENT "${assertions}")
add_library(exec_abi OBJECT abi.cpp)
convguard_program(exec_abi NO_SANITIZE OPTIMIZE 0)
target_include_directories(exec_abi PRIVATE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/tools" "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(exec_abi PRIVATE cuDNN::cuDNN CUDARuntime::cudart)
add_dependencies(exec_test exec_abi)
