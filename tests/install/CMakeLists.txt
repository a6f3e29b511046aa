add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
                              $<$<BOOL:${MEMFERRY_NVCC}>:${MEMFERRY_NVCC}>)
# It is long, and would otherwise start last.
set_tests_properties(install PROPERTIES COST 40 ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER};MEMFERRY_DEVICE=host")

if(MEMFERRY_FORTRAN)
  add_test(NAME install.fortran COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fortran.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
                                        -DWITH_MPI=${MEMFERRY_MPI})
  # Both write the build's list of installed files.
  set_tests_properties(install install.fortran PROPERTIES RESOURCE_LOCK install)
  set_tests_properties(install.fortran PROPERTIES ENVIRONMENT "FC=${CMAKE_Fortran_COMPILER};MEMFERRY_DEVICE=sim")
endif()
