add_library(fortran_checks STATIC checks.f90)
target_link_libraries(fortran_checks PUBLIC memferry::fortran memferry_warnings)
target_compile_options(fortran_checks PUBLIC -O0)

foreach(name array buffer)
  add_executable(fortran_${name}_test ${name}_test.f90)
  target_link_libraries(fortran_${name}_test PRIVATE fortran_checks kernel_bodies)
  foreach(device IN LISTS MEMFERRY_TEST_DEVICES)
    memferry_add_test(fortran.${name} ON ${device} COMMAND fortran_${name}_test PROPERTIES TIMEOUT 120)
  endforeach()
endforeach()

add_test(NAME fortran.error_without_stat COMMAND fortran_array_test no-stat)
set_tests_properties(fortran.error_without_stat PROPERTIES ENVIRONMENT MEMFERRY_DEVICE=sim
  PASS_REGULAR_EXPRESSION "ERROR STOP memferry: not_found: the array" FAIL_REGULAR_EXPRESSION "went on")

add_test(NAME fortran.interfaces COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/interfaces.sh ${PROJECT_SOURCE_DIR}
                                         ${PROJECT_BINARY_DIR}/bindings/fortran/memferry_descriptors)

if(MEMFERRY_MPI)
  add_executable(fortran_ranks_test ranks_test.f90)
  target_link_libraries(fortran_ranks_test PRIVATE fortran_checks memferry::fortran_mpi MPI::MPI_Fortran)
  foreach(device sim pocl cuda13)
    memferry_add_ranks_test(fortran ON ${device} RANKS 2 COMMAND $<TARGET_FILE:fortran_ranks_test>)
  endforeach()

  add_library(poisson_bodies OBJECT poisson_bodies.cpp)
  target_include_directories(poisson_bodies PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(poisson_bodies PRIVATE memferry_warnings ${CMAKE_DL_LIBS})
endif()
