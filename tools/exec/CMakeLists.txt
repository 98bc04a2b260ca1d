# The preload and its launcher. They need nothing of NVIDIA's to build: abi/ stands in for the headers.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

add_library(
  convguard_preload SHARED
  c_library.cpp caches.cpp ending.cpp explain.cpp graph_api.cpp hooks.cpp libraries.cpp notebook.cpp outcome.cpp
  parts.cpp plan_reader.cpp plans.cpp pool.cpp record.cpp report_sink.cpp runtime_on_driver.cpp tally.cpp
  ../deviceless/dlsym_hook.cpp)
convguard_program(convguard_preload UNITY NO_SANITIZE INSTALL)
target_include_directories(convguard_preload PRIVATE abi .. "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(convguard_preload PRIVATE CONVGUARD_DETAIL_PRELOAD)
target_link_libraries(convguard_preload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# In any build type, since the hooks for dlopen and dlsym depend on tail calls.
target_compile_options(convguard_preload PRIVATE -O2 -fvisibility=hidden -fno-semantic-interposition)
target_link_options(convguard_preload PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")

add_executable(convguard-exec exec.cpp)
convguard_program(convguard-exec NO_SANITIZE INSTALL)
target_include_directories(convguard-exec PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(convguard-exec PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(convguard-exec PRIVATE "LIBRARY_FOLDER=\"${CMAKE_INSTALL_LIBDIR}\"")
add_dependencies(convguard-exec convguard_preload)
add_dependencies(convguard-doctor convguard_preload)

# A preloaded libstdc++ would displace the program's own, which may be newer.
include(CheckLinkerFlag)
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" convguard_has_static_runtime)
if(convguard_has_static_runtime)
  target_link_options(convguard_preload PRIVATE -static-libstdc++ -static-libgcc)
  target_link_options(convguard-exec PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
endif()
