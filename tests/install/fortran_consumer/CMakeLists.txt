# A user's Fortran project, on an installed memferry.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES Fortran)

find_package(memferry 0.1 REQUIRED COMPONENTS fortran OPTIONAL_COMPONENTS fortran_mpi)
add_executable(solver mapped_array.f90)
target_link_libraries(solver PRIVATE memferry::fortran)

if(WITH_MPI)
  target_link_libraries(solver PRIVATE memferry::fortran_mpi)
endif()

# A library with a package of its own.
add_library(fields fields.f90)
target_link_libraries(fields PRIVATE memferry::fortran)
install(TARGETS fields EXPORT fields)
install(EXPORT fields DESTINATION lib/cmake/fields)
