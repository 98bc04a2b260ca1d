# Defines convguard::compiled, in the source tree and in the installed package alike. No binary is shipped: the
# two source files become part of the calling project, and are compiled only if something links them.

function(_convguard_add_compiled_library target)
  add_library(${target} STATIC EXCLUDE_FROM_ALL ${ARGN})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  target_compile_definitions(${target} PUBLIC CONVGUARD_SEPARATE_COMPILATION)
  target_link_libraries(${target} PUBLIC convguard::convguard)
endfunction()

function(_convguard_define_compiled)
  # One serves every directory. Without C++, even a target that is never built would stop the generator.
  if(TARGET convguard::compiled OR NOT CMAKE_CXX_COMPILER_LOADED)
    return()
  endif()
  _convguard_add_compiled_library(convguard_compiled "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/implementation.cpp"
                                  "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/drop_ins.cpp")
  target_compile_definitions(convguard_compiled PRIVATE CONVGUARD_DETAIL_DROP_INS_APART)
  # Imported and not an alias, so that a library that links it can be exported without exporting ours.
  add_library(convguard::compiled INTERFACE IMPORTED GLOBAL)
  set_target_properties(convguard::compiled PROPERTIES INTERFACE_LINK_LIBRARIES convguard_compiled)
endfunction()
