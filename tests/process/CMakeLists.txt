memferry_test_program(process_tests . ${CMAKE_DL_LIBS})
foreach(device host sim pocl rusticl cuda13)
  memferry_add_test(process ON ${device} COMMAND process_tests)
endforeach()
