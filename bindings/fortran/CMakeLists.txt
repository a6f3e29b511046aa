include(targets.cmake)

foreach(target memferry_fortran memferry_fortran_mpi)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL OFF)
    target_link_libraries(${target} PRIVATE memferry_warnings)
  endif()
endforeach()
