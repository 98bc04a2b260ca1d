# The library must behave the same however its user compiles, links and loads it. flags.sh has the checks that
# need compilers and flags of their own.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR CONVGUARD_SANITIZE)
  return()
endif()

add_executable(cpu_memory cpu_memory.cpp)
target_link_libraries(cpu_memory PRIVATE convguard::compiled convguard::sim_control)
convguard_program(cpu_memory OPTIMIZE 0)
convguard_test_command(cpu_memory cpu_memory DEVICE simulator)

add_executable(mixed_streams mixed_streams.cpp per_thread_file.cpp)
target_link_libraries(mixed_streams PRIVATE convguard::compiled)
convguard_program(mixed_streams OPTIMIZE 0)
convguard_test_command(mixed_streams mixed_streams DEVICE any)

# Each module has the library's code to itself. One hides it, and one shares its symbols with the program.
foreach(module hidden_module open_module)
  add_library(${module} MODULE module.cpp)
  target_link_libraries(${module} PRIVATE convguard::compiled)
  convguard_program(${module} OPTIMIZE 0)
endforeach()
set_target_properties(hidden_module PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_options(hidden_module PRIVATE LINKER:--exclude-libs,ALL)
add_executable(modules modules.cpp)
target_link_libraries(modules PRIVATE convguard::compiled convguard::sim_control)
set_target_properties(modules PROPERTIES ENABLE_EXPORTS ON)
convguard_program(modules OPTIMIZE 0)
convguard_test_command(modules modules ARGS $<TARGET_FILE:hidden_module> $<TARGET_FILE:open_module>
  DEPENDS hidden_module open_module DEVICE simulator)
