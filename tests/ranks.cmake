# Tests with several ranks. They all run on this machine with Open MPI, over shared memory and loopback only.

# memferry_add_ranks_test(NAME ON device RANKS n [LAUNCHER program] COMMAND ...) adds the test NAME.n.device.
function(memferry_add_ranks_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ON;RANKS;LAUNCHER" "COMMAND")
  if(NOT arg_LAUNCHER)
    set(arg_LAUNCHER ${MPIEXEC_EXECUTABLE})
  endif()
  set(test ${name}.${arg_RANKS})
  memferry_add_test(${test} ON ${arg_ON} PROPERTIES TIMEOUT 150 PROCESSORS 2
                    COMMAND ${PROJECT_SOURCE_DIR}/scripts/run_ranks.sh ${arg_LAUNCHER} ${arg_RANKS} ${arg_COMMAND})
endfunction()
