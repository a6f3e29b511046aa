# Tests with Huge in their name need gigabytes. These suites do not depend on the default device:
set(once Headers*:ModelFolders*:Replacing*:FileStaging*:ShardedSaves*:GgufFiles*)
memferry_test_program(file_tests ${CMAKE_CURRENT_SOURCE_DIR})
foreach(device IN LISTS MEMFERRY_TEST_DEVICES)
  memferry_add_test(files ON ${device} COMMAND file_tests --gtest_filter=-*Huge*:ObjectStores*:FailingSteps*:${once})
endforeach()
memferry_add_test(file_formats ON host COMMAND file_tests --gtest_filter=${once})

if(NOT MEMFERRY_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  foreach(device sim pocl)
    memferry_add_test(huge_file ON ${device} COMMAND file_tests --gtest_filter=*Huge* PROPERTIES RESOURCE_LOCK memory)
  endforeach()

  foreach(mock plain_file_system object_store failing_steps)
    add_library(${mock} MODULE preload/${mock}.c)
    target_link_libraries(${mock} PRIVATE memferry_warnings)
  endforeach()
  memferry_add_test(object_store ON host COMMAND env LD_PRELOAD=$<TARGET_FILE:object_store> $<TARGET_FILE:file_tests>
                    --gtest_filter=ObjectStores*)
  memferry_add_test(failing_steps ON host COMMAND env LD_PRELOAD=$<TARGET_FILE:failing_steps> $<TARGET_FILE:file_tests>
                    --gtest_filter=FailingSteps*)
  memferry_add_test(file_fallbacks ON host COMMAND env LD_PRELOAD=$<TARGET_FILE:plain_file_system>
                    $<TARGET_FILE:file_tests> --gtest_filter=Ranges*:Replacing*:-*Huge*)
endif()

# Against NumPy and the safetensors package, which are in the Python package's test environment.
if(MEMFERRY_PYTHON)
  add_executable(file_relay peers/relay.cpp)
  target_link_libraries(file_relay PRIVATE memferry memferry_warnings)
  target_compile_options(file_relay PRIVATE -O0)
  foreach(device sim pocl cuda13)
    memferry_add_test(file_peers ON ${device} COMMAND ${MEMFERRY_PYTHON_PROGRAM} -B
                      ${CMAKE_CURRENT_SOURCE_DIR}/peers/compare.py $<TARGET_FILE:file_relay>)
  endforeach()
endif()
