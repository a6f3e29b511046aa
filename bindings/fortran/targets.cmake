# Defines memferry::fortran, and memferry::fortran_mpi if MPI has been found for C. A compiled module suits only the
# compiler that made it, so an installation has these sources too, and its package builds them in the user's project.

# Unlike an alias, an imported target may be linked by a library that is exported: its own package then finds memferry.
function(memferry_offer name)
  add_library(memferry::${name} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(memferry::${name} INTERFACE memferry_${name})
endfunction()

if(NOT TARGET memferry_fortran)
  set(memferry_sources status handle transfer request device stream buffer array copy file scratch native kernel team
                       message)
  list(TRANSFORM memferry_sources REPLACE ".+" "memferry_\\0.f90")
  list(APPEND memferry_sources memferry.f90 objections.c tickets.c elements.c mapped_arrays.c operands.c)
  list(TRANSFORM memferry_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
  add_library(memferry_fortran STATIC EXCLUDE_FROM_ALL ${memferry_sources})
  memferry_offer(fortran)
  find_package(Threads REQUIRED)
  target_link_libraries(memferry_fortran PUBLIC memferry::c PRIVATE Threads::Threads)
  target_include_directories(memferry_fortran INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/memferry_modules)
  set_target_properties(memferry_fortran PROPERTIES
    Fortran_MODULE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/memferry_modules POSITION_INDEPENDENT_CODE ON)

  # gfortran 12 warns of a variable of its own in each bind(c) procedure that takes a string of assumed length.
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/memferry_array.f90 ${CMAKE_CURRENT_LIST_DIR}/memferry_copy.f90
    ${CMAKE_CURRENT_LIST_DIR}/memferry_message.f90
    PROPERTIES COMPILE_OPTIONS $<$<Fortran_COMPILER_ID:GNU>:-Wno-uninitialized>)

  # Array descriptors are the Fortran compiler's, whichever compiler builds the C. Only that one header is taken, as the
  # folder may hold another C compiler's own.
  cmake_path(GET CMAKE_Fortran_COMPILER PARENT_PATH memferry_compiler_folder)
  find_file(MEMFERRY_FORTRAN_BINDING ISO_Fortran_binding.h REQUIRED
            HINTS ${CMAKE_Fortran_IMPLICIT_INCLUDE_DIRECTORIES} ${CMAKE_Fortran_IMPLICIT_LINK_DIRECTORIES}
                  ${memferry_compiler_folder}/..
            PATH_SUFFIXES include include/flang)
  configure_file(${MEMFERRY_FORTRAN_BINDING} memferry_descriptors/ISO_Fortran_binding.h COPYONLY)
  target_include_directories(memferry_fortran SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/memferry_descriptors)
endif()

if(TARGET MPI::MPI_C AND NOT TARGET memferry_fortran_mpi)
  add_library(memferry_fortran_mpi STATIC EXCLUDE_FROM_ALL
    ${CMAKE_CURRENT_LIST_DIR}/memferry_mpi.f90 ${CMAKE_CURRENT_LIST_DIR}/mpi_handles.c)
  memferry_offer(fortran_mpi)
  target_link_libraries(memferry_fortran_mpi PUBLIC memferry_fortran PRIVATE MPI::MPI_C)
  get_target_property(memferry_folder memferry_fortran BINARY_DIR)
  target_include_directories(memferry_fortran_mpi SYSTEM PRIVATE ${memferry_folder}/memferry_descriptors)
  get_target_property(memferry_modules memferry_fortran Fortran_MODULE_DIRECTORY)
  set_target_properties(memferry_fortran_mpi PROPERTIES
    Fortran_MODULE_DIRECTORY ${memferry_modules} POSITION_INDEPENDENT_CODE ON)
endif()
