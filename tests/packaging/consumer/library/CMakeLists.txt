if(from_package)
  find_package(convguard REQUIRED)
  find_package(convguard REQUIRED) # a second call changes nothing
endif()

# Compiled once, for the shared library here and for a program in the next directory.
add_library(layer_objects OBJECT layer.cpp)
set_target_properties(layer_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(layer_objects PRIVATE convguard::compiled)

add_library(layer SHARED $<TARGET_OBJECTS:layer_objects>)
target_link_libraries(layer PRIVATE convguard::compiled)
target_link_options(layer PRIVATE LINKER:--no-undefined)

# Never built: the generator refuses to export a library whose dependencies cannot be named.
add_library(exported STATIC layer.cpp)
target_link_libraries(exported PUBLIC convguard::compiled)
export(TARGETS exported FILE exported.cmake)
