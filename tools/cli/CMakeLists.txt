find_package(CLI11 2.1 QUIET)
if(NOT CLI11_FOUND)
  message(FATAL_ERROR "CLI11 2.1 or later is missing. Install libcli11-dev (Debian, Ubuntu) or cli11-devel (Fedora), or "
                      "leave the command out with -DMEMFERRY_CLI=OFF.")
endif()

# As objects, so that the tests can link the same command to a faulty library.
add_library(memferry_cli_objects OBJECT
  bare_copy.cpp bench.cpp bench_copies.cpp bench_fresh.cpp bench_host_memory.cpp bench_ring.cpp bytes.cpp check.cpp
  check_copies.cpp check_memory.cpp check_order.cpp check_scattered.cpp check_trial.cpp host_memory.cpp info.cpp input.cpp load.cpp
  load_bytes.cpp load_tensors.cpp main.cpp options.cpp plain_driver.cpp plain_gpu.cpp plain_opencl.cpp
  plot.cpp progress.cpp report_json.cpp
  report_text.cpp sampling.cpp tune.cpp units.cpp)
target_link_libraries(memferry_cli_objects
  PUBLIC memferry Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE CLI11::CLI11 memferry_json memferry_warnings)
# Nothing in these is timed, and unoptimised they compile several times as fast.
set_source_files_properties(check.cpp check_copies.cpp check_memory.cpp check_order.cpp check_scattered.cpp info.cpp main.cpp options.cpp
  plot.cpp report_json.cpp report_text.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(memferry_cli)
target_link_libraries(memferry_cli PRIVATE memferry_cli_objects)
set_target_properties(memferry_cli PROPERTIES OUTPUT_NAME memferry)
