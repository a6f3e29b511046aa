add_executable(memferry_benchmarks
  batch.cpp file.cpp growth.cpp import.cpp kernel.cpp libraries.cpp lookup.cpp main.cpp pinned.cpp pool.cpp run.cpp
  scheduler.cpp strided.cpp)
foreach(shared bare_copy bytes host_memory sampling)
  target_sources(memferry_benchmarks PRIVATE ${PROJECT_SOURCE_DIR}/tools/cli/${shared}.cpp)
endforeach()
target_include_directories(memferry_benchmarks PRIVATE ${PROJECT_SOURCE_DIR}/tools/cli)
memferry_precompile(memferry_benchmarks random memferry/memferry.hpp)
target_link_libraries(memferry_benchmarks PRIVATE memferry memferry_warnings Threads::Threads ${CMAKE_DL_LIBS})

# These two are slow to compile and large to link, so only `./dev bench` asks for them.
option(MEMFERRY_LIBRARY_PEERS "Measure Boost.Compute and OpenMP offload too, if they are found" OFF)

# The peers are optional. Those that are not in the system's folders are found through CMAKE_PREFIX_PATH.
find_package(umf 1.0 CONFIG QUIET)
if(umf_FOUND)
  target_sources(memferry_benchmarks PRIVATE umf_pool.cpp)
  target_link_libraries(memferry_benchmarks PRIVATE umf::umf)
  target_compile_definitions(memferry_benchmarks PRIVATE BENCH_WITH_UMF)
endif()

find_path(MEMFERRY_VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma)
find_path(MEMFERRY_VULKAN_INCLUDE_DIR vulkan/vulkan.h)
if(MEMFERRY_VMA_INCLUDE_DIR AND MEMFERRY_VULKAN_INCLUDE_DIR)
  target_sources(memferry_benchmarks PRIVATE vma_pool.cpp)
  target_include_directories(memferry_benchmarks SYSTEM PRIVATE ${MEMFERRY_VMA_INCLUDE_DIR} ${MEMFERRY_VULKAN_INCLUDE_DIR})
  target_compile_definitions(memferry_benchmarks PRIVATE BENCH_WITH_VMA)
endif()

find_library(MEMFERRY_OPENCL_LIBRARY OpenCL)
if(TARGET memferry_opencl_headers AND MEMFERRY_OPENCL_LIBRARY)
  target_link_libraries(memferry_benchmarks PRIVATE memferry_opencl_headers ${MEMFERRY_OPENCL_LIBRARY})
  target_compile_definitions(memferry_benchmarks PRIVATE BENCH_WITH_OPENCL)
  find_path(MEMFERRY_BOOST_INCLUDE_DIR boost/compute/core.hpp)
  if(MEMFERRY_LIBRARY_PEERS AND MEMFERRY_BOOST_INCLUDE_DIR)
    target_sources(memferry_benchmarks PRIVATE boost_compute.cpp)
    target_include_directories(memferry_benchmarks SYSTEM PRIVATE ${MEMFERRY_BOOST_INCLUDE_DIR})
    set_property(SOURCE libraries.cpp APPEND PROPERTY COMPILE_DEFINITIONS BENCH_WITH_BOOST)
  endif()
endif()

find_program(MEMFERRY_OFFLOAD_CLANG clang-19)
find_library(MEMFERRY_OFFLOAD_LIBRARY omptarget PATHS /usr/lib/llvm-19/lib NO_DEFAULT_PATH)
find_library(MEMFERRY_OPENMP_LIBRARY omp PATHS /usr/lib/llvm-19/lib NO_DEFAULT_PATH)
if(MEMFERRY_LIBRARY_PEERS AND MEMFERRY_OFFLOAD_CLANG AND MEMFERRY_OFFLOAD_LIBRARY AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(target_code ${CMAKE_CURRENT_BINARY_DIR}/libopenmp_target.so)
  add_custom_command(OUTPUT ${target_code} DEPENDS openmp_target.c VERBATIM
    COMMAND ${MEMFERRY_OFFLOAD_CLANG} -O2 -shared -fPIC -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu
            -Wl,-rpath,/usr/lib/llvm-19/lib ${CMAKE_CURRENT_SOURCE_DIR}/openmp_target.c -o ${target_code})
  target_sources(memferry_benchmarks PRIVATE openmp_offload.cpp ${target_code})
  target_link_libraries(memferry_benchmarks PRIVATE ${target_code} ${MEMFERRY_OPENMP_LIBRARY} ${MEMFERRY_OFFLOAD_LIBRARY})
  set_property(SOURCE libraries.cpp APPEND PROPERTY COMPILE_DEFINITIONS BENCH_WITH_OPENMP)
endif()

if(TARGET memferry_cuda_headers)
  target_link_libraries(memferry_benchmarks PRIVATE memferry_cuda_headers)
  target_compile_definitions(memferry_benchmarks PRIVATE BENCH_WITH_CUDA)
endif()

if(MEMFERRY_MPI)
  add_executable(memferry_exchange_benchmark exchange.cpp run.cpp ${PROJECT_SOURCE_DIR}/tools/cli/sampling.cpp)
  target_include_directories(memferry_exchange_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/tools/cli)
  target_link_libraries(memferry_exchange_benchmark PRIVATE
    memferry memferry_mpi memferry_warnings Threads::Threads ${CMAKE_DL_LIBS})
  if(TARGET memferry_opencl_headers AND MEMFERRY_OPENCL_LIBRARY)
    target_link_libraries(memferry_exchange_benchmark PRIVATE memferry_opencl_headers ${MEMFERRY_OPENCL_LIBRARY})
    set_source_files_properties(exchange.cpp PROPERTIES COMPILE_DEFINITIONS BENCH_WITH_OPENCL)
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  include(${PROJECT_SOURCE_DIR}/tests/devices.cmake)
  foreach(device pocl cuda13 hip7)
    memferry_add_test(benchmarks ON ${device} COMMAND memferry_benchmarks --quick)
  endforeach()
  if(MEMFERRY_MPI)
    memferry_add_ranks_test(benchmarks.exchange ON pocl RANKS 2
                            COMMAND $<TARGET_FILE:memferry_exchange_benchmark> --quick)
  endif()
endif()

# The C++ call that upload.py loads and measures beside Python's.
if(MEMFERRY_PYTHON)
  add_library(upload_peer MODULE upload_peer.cpp)
  target_link_libraries(upload_peer PRIVATE memferry memferry_warnings)
  add_library(slow_storage MODULE slow_storage.c)
  target_link_libraries(slow_storage PRIVATE memferry_warnings)
  add_custom_target(python_benchmark DEPENDS memferry_python upload_peer slow_storage)
  if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
    memferry_add_test(benchmarks.python ON pocl
      COMMAND ${MEMFERRY_PYTHON_PROGRAM} -B ${CMAKE_CURRENT_SOURCE_DIR}/upload.py $<TARGET_FILE:upload_peer> --quick
      PROPERTIES ENVIRONMENT_MODIFICATION PYTHONPATH=set:${PROJECT_BINARY_DIR}/python)
  endif()
endif()
