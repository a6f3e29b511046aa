# The command, run as a user runs it. The tests are CMake scripts, since those read JSON and need no compiling.

# The same command on a library that corrupts downloads.
add_executable(memferry_faulty faulty_download.cpp)
target_link_libraries(memferry_faulty PRIVATE memferry_cli_objects memferry_warnings)
target_link_options(memferry_faulty PRIVATE LINKER:--wrap=mfy_download)

function(memferry_add_cli_test script)
  foreach(device IN LISTS ARGN)
    memferry_add_test(cli_${script} ON ${device} COMMAND ${CMAKE_COMMAND}
      -DMEMFERRY=$<TARGET_FILE:memferry_cli> -DFAULTY=$<TARGET_FILE:memferry_faulty> -DDEVICE=${device}
      -DVERSION=${PROJECT_VERSION} -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${script}.${device}
      -P ${CMAKE_CURRENT_SOURCE_DIR}/${script}.cmake)
  endforeach()
endfunction()

memferry_add_cli_test(every_device ${MEMFERRY_TEST_DEVICES})
memferry_add_cli_test(usage host)
memferry_add_cli_test(load host)
memferry_add_cli_test(load_tensors host)
memferry_add_cli_test(bench host)
memferry_add_cli_test(tune host)
memferry_add_cli_test(faults sim)
memferry_add_cli_test(absent_drivers cuda13)
memferry_add_cli_test(absent_hip hip7)
if(NOT MEMFERRY_SANITIZE)
  memferry_add_cli_test(several_buffers pocl)
endif()

set(cli ${PROJECT_SOURCE_DIR}/tools/cli)
add_executable(sampling_tests sampling_test.cpp ${cli}/sampling.cpp)
target_include_directories(sampling_tests PRIVATE ${cli})
target_link_libraries(sampling_tests PRIVATE GTest::gtest_main memferry_warnings)
target_compile_options(sampling_tests PRIVATE -O0)
add_test(NAME cli_sampling COMMAND sampling_tests)
