# A program written against the interface of commit 0740fc3, which must keep compiling and behaving.
#
# It pins only what the manual shows. When a check here fails, the library has broken its users: fix the library.
# Nothing here may use convguard::detail, a data member that the manual does not describe, a function's exact
# type, the wording of a message, or code from another folder of the tests.

# headers_test.cpp comes first, to see each header before any other has included it.
set(sources headers_test.cpp fields_test.cpp values_test.cpp reports_test.cpp calls_test.cpp options_test.cpp
            resources_test.cpp compat_test.cpp from_c.c)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(DLPACK_INCLUDE_DIR)
  list(APPEND sources dlpack_test.cpp)
endif()
convguard_add_test(released_test SOURCES ${sources} LIBRARIES convguard::convguard nlohmann_json::nlohmann_json
                   OPTIMIZE 0 DEVICE any)
set_target_properties(released_test PROPERTIES C_STANDARD 99)
if(DLPACK_INCLUDE_DIR)
  target_include_directories(released_test SYSTEM PRIVATE "${DLPACK_INCLUDE_DIR}")
endif()
# A struct may gain fields at its end.
target_compile_options(released_test PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang>:-Wno-missing-field-initializers>)

convguard_add_test(stored_test SOURCES stored_test.cpp LIBRARIES convguard_any_cudnn OPTIMIZE 0 DEVICE simulator)
target_compile_definitions(stored_test PRIVATE "STORED_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/stored\"")

# The two macros of separate compilation need a program in which no other file compiles the library.
add_executable(released_separate separate_main.cpp separate_implementation.cpp)
convguard_program(released_separate OPTIMIZE 0)
target_compile_definitions(released_separate PRIVATE CONVGUARD_SEPARATE_COMPILATION)
target_link_libraries(released_separate PRIVATE convguard::convguard)
convguard_test_command(released_separate released_separate DEVICE any)
