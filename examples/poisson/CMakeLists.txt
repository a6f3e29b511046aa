add_executable(example_poisson kernels.f90 poisson.f90)
target_link_libraries(example_poisson PRIVATE memferry::fortran_mpi MPI::MPI_Fortran memferry_warnings poisson_bodies)
# A host kernel takes a grid and data whether it needs them or not.
target_compile_options(example_poisson PRIVATE -O0 $<$<Fortran_COMPILER_ID:GNU>:-Wno-unused-dummy-argument>)
set_target_properties(example_poisson PROPERTIES LINKER_LANGUAGE Fortran)

foreach(device sim pocl cuda13)
  foreach(ranks 1 2 4)
    memferry_add_ranks_test(example.poisson ON ${device} RANKS ${ranks}
                            COMMAND $<TARGET_FILE:example_poisson> ${CMAKE_CURRENT_SOURCE_DIR})
  endforeach()
endforeach()
memferry_add_ranks_test(example.poisson ON hip6 RANKS 2 COMMAND $<TARGET_FILE:example_poisson> ${CMAKE_CURRENT_SOURCE_DIR})

if(TARGET memferry_cuda_headers AND MEMFERRY_NVCC)
  add_test(NAME ptx.poisson
           COMMAND ${MEMFERRY_NVCC} --cubin --Werror=all-warnings ${CMAKE_CURRENT_SOURCE_DIR}/kernels.ptx)
endif()
