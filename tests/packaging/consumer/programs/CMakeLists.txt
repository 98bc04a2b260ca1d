# consumers.sh runs each program whose name starts with "with_".
if(from_package)
  find_package(convguard REQUIRED)
endif()

add_executable(with_compiled main.c $<TARGET_OBJECTS:layer_objects>)
target_link_libraries(with_compiled PRIVATE convguard::compiled)

add_executable(with_shared_library main.c)
target_link_libraries(with_shared_library PRIVATE layer)

add_custom_target(programs)
add_dependencies(programs with_compiled with_shared_library)

add_executable(with_drop_ins_c drop_ins.c)
add_executable(with_drop_ins_cpp drop_ins.cpp)
add_executable(with_drop_ins_file drop_ins.c implementation_file.cpp)
foreach(program with_drop_ins_c with_drop_ins_cpp with_drop_ins_file)
  target_link_libraries(${program} PRIVATE convguard::compiled)
  add_dependencies(programs ${program})
endforeach()

if(with_cuda)
  configure_file(../library/layer.cpp layer.cu COPYONLY)
  add_executable(with_cuda main.c "${CMAKE_CURRENT_BINARY_DIR}/layer.cu")
  set_target_properties(with_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
  target_link_libraries(with_cuda PRIVATE convguard::compiled)
  add_dependencies(programs with_cuda)
endif()
