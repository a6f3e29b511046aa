# Programs that are built against the headers of 0.1.0, and run on today's library. The archive is from
#   git archive --format=tar.gz a12ebf3 include examples/quickstart.cpp examples/offload_runtime.c examples/saxpy.cpp
set(release ${CMAKE_CURRENT_BINARY_DIR}/0.1.0)
if(NOT EXISTS ${release})
  file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/0.1.0.tar.gz DESTINATION ${release})
endif()

foreach(source structs.c ${release}/examples/quickstart.cpp ${release}/examples/offload_runtime.c ${release}/examples/saxpy.cpp)
  cmake_path(GET source STEM name)
  add_executable(old_${name} ${source})
  target_include_directories(old_${name} PRIVATE ${release}/include)
  target_compile_options(old_${name} PRIVATE -O0)
  target_compile_features(old_${name} PRIVATE cxx_std_20)
  # By its file, since the target would bring today's headers.
  target_link_libraries(old_${name} PRIVATE $<TARGET_FILE:memferry>)
  set_target_properties(old_${name} PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:memferry>)
  add_dependencies(old_${name} memferry)
  foreach(device sim pocl)
    memferry_add_test(old_programs.${name} ON ${device} COMMAND old_${name})
  endforeach()
endforeach()
