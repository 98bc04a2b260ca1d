# What pip builds: the doctor, convguard-exec and the CMake package. It needs neither CUDA nor cuDNN. See pyproject.toml.
include(CheckLinkerFlag)

set(CONVGUARD_INSTALL OFF) # the rules for the wheel are all here
set(CMAKE_SKIP_RPATH ON) # the doctor must see what the loader shows any program
include(cmake/package.cmake)
include(cmake/programs.cmake)
add_subdirectory(tools/doctor)
add_subdirectory(tools/exec)

# The wheel may be used with an older libstdc++ than the compiler's, such as a conda environment's.
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" convguard_has_static_runtime)
if(convguard_has_static_runtime)
  target_link_options(convguard-doctor PRIVATE -static-libstdc++ -static-libgcc)
else()
  message(WARNING "There is no static libstdc++, so this wheel needs the compiler's shared one, or a later one")
endif()
check_linker_flag(CXX LINKER:--gc-sections convguard_has_gc_sections)
if(convguard_has_gc_sections)
  target_link_options(convguard-doctor PRIVATE LINKER:--gc-sections)
endif()

install(TARGETS convguard-doctor DESTINATION "${SKBUILD_SCRIPTS_DIR}")
if(TARGET convguard-exec)
  install(TARGETS convguard-exec DESTINATION "${SKBUILD_SCRIPTS_DIR}")
  install(TARGETS convguard_preload DESTINATION "${SKBUILD_DATA_DIR}/lib/convguard")
endif()
