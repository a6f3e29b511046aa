# The engines that tests, examples and benchmarks run on. The library links none of them, and its adapters are headers.
# Defines memferry_mpi, memferry_shmem and memferry_nvshmem, each only if it is asked for.

if(MEMFERRY_MPI)
  find_package(MPI 3.0 REQUIRED COMPONENTS C)
  if(MEMFERRY_FORTRAN AND BUILD_TESTING)
    # The prefix of the benchmarks' peers has a hwloc and a zlib of its own, which are not those of the system's MPI.
    set(CMAKE_FIND_USE_CMAKE_PATH OFF)
    find_package(MPI 3.0 REQUIRED COMPONENTS Fortran)
    unset(CMAKE_FIND_USE_CMAKE_PATH)
  endif()
  add_library(memferry_mpi INTERFACE)
  target_link_libraries(memferry_mpi INTERFACE MPI::MPI_C)
  # Only MPI's C API is used, also from C++.
  target_compile_definitions(memferry_mpi INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

if(MEMFERRY_MPI AND BUILD_TESTING)
  find_program(MEMFERRY_OSHRUN oshrun REQUIRED)
  find_library(MEMFERRY_OSHMEM_LIBRARY oshmem REQUIRED)
  add_library(memferry_shmem INTERFACE)
  target_link_libraries(memferry_shmem INTERFACE ${MEMFERRY_OSHMEM_LIBRARY} memferry_mpi)
endif()

if(MEMFERRY_NVSHMEM)
  find_package(CUDAToolkit REQUIRED)
  find_path(MEMFERRY_NVSHMEM_INCLUDE_DIR nvshmem_host.h HINTS ${NVSHMEM_ROOT} ENV NVSHMEM_HOME PATH_SUFFIXES include
            REQUIRED)
  find_library(MEMFERRY_NVSHMEM_LIBRARY NAMES nvshmem_host libnvshmem_host.so.3 HINTS ${NVSHMEM_ROOT} ENV NVSHMEM_HOME
               PATH_SUFFIXES lib REQUIRED)
  add_library(memferry_nvshmem INTERFACE)
  target_include_directories(memferry_nvshmem SYSTEM INTERFACE ${MEMFERRY_NVSHMEM_INCLUDE_DIR})
  target_link_libraries(memferry_nvshmem INTERFACE ${MEMFERRY_NVSHMEM_LIBRARY} CUDA::cudart)
endif()
