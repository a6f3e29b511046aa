# Each example checks its own result, and is a test on every device that can run it.

function(memferry_example source)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ON;LINK")
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE memferry memferry_warnings ${arg_LINK})
  target_compile_options(example_${name} PRIVATE -O0)  # the time goes into compiling them, not into running them
  foreach(device IN LISTS arg_ON)
    memferry_add_test(example.${name} ON ${device} COMMAND example_${name})
  endforeach()
endfunction()

foreach(source quickstart.cpp offload_runtime.c)
  memferry_example(${source} ON ${MEMFERRY_TEST_DEVICES})
endforeach()

# kernel_bodies stands in for their kernels on the driver doubles.
foreach(source saxpy.cpp camera.cpp out_of_core.cpp reduction.c)
  memferry_example(${source} ON ${MEMFERRY_TEST_DEVICES} LINK kernel_bodies)
endforeach()

if(MEMFERRY_FORTRAN)
  memferry_example(mapped_array.f90 ON ${MEMFERRY_TEST_DEVICES} LINK memferry::fortran)
endif()
if(MEMFERRY_MPI)
  memferry_example(ring.cpp LINK memferry_mpi)
  memferry_add_ranks_test(example.ring ON sim RANKS 4 COMMAND $<TARGET_FILE:example_ring>)
  memferry_add_ranks_test(example.ring ON pocl RANKS 2 COMMAND $<TARGET_FILE:example_ring>)
endif()
if(MEMFERRY_FORTRAN AND MEMFERRY_MPI)
  add_subdirectory(poisson)
endif()

# These two take long to compile, and little of that would be code that a sanitizer can see into.
if(MEMFERRY_SANITIZE)
  return()
endif()

if(TARGET memferry_opencl_headers)
  find_library(MEMFERRY_CLBLAST_LIBRARY clblast REQUIRED)
  find_library(MEMFERRY_OPENCL_LIBRARY OpenCL REQUIRED)
  memferry_example(clblast_gemm.cpp ON pocl
    LINK memferry_opencl_headers ${MEMFERRY_CLBLAST_LIBRARY} ${MEMFERRY_OPENCL_LIBRARY})
  # PoCL compiles a dozen of CLBlast's kernels for one GEMM, which takes several times as long with optimisation.
  set_tests_properties(example.clblast_gemm.pocl PROPERTIES
    ENVIRONMENT_MODIFICATION POCL_EXTRA_BUILD_FLAGS=set:-cl-opt-disable)
endif()

if(TARGET memferry_cuda_headers AND MEMFERRY_NVCC)
  # Every public header that needs no other vendor's is included first, to show that nvcc takes it.
  set(headers memferry.h memferry.hpp sim.hpp interop/dlpack.hpp interop/pmr.hpp)
  if(TARGET memferry_opencl_headers)
    list(APPEND headers interop/opencl.hpp)
    set(opencl_includes -Xcompiler=-idirafter${MEMFERRY_OPENCL_INCLUDE_DIR})
  endif()
  list(TRANSFORM headers PREPEND --pre-include=memferry/)
  set(program ${PROJECT_BINARY_DIR}/bin/example_cuda_runtime)
  add_custom_command(OUTPUT ${program}
    COMMAND ${MEMFERRY_NVCC} -std=c++20 $<$<BOOL:${MEMFERRY_WERROR}>:--Werror=all-warnings>
            -I${PROJECT_SOURCE_DIR}/include ${opencl_includes} ${headers}
            ${CMAKE_CURRENT_SOURCE_DIR}/cuda_runtime.cu -o ${program} -MD -MF cuda_runtime.d
            -L$<TARGET_FILE_DIR:memferry> -lmemferry -Xlinker=-rpath=$<TARGET_FILE_DIR:memferry>
    DEPENDS cuda_runtime.cu
    DEPFILE cuda_runtime.d
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(build_cuda_runtime ALL DEPENDS ${program})
  add_dependencies(build_cuda_runtime memferry)
  # CUDA's runtime does not start on the double, so this one runs only where there is a GPU.
  add_test(NAME example.cuda_runtime COMMAND ${program})
  set_tests_properties(example.cuda_runtime PROPERTIES SKIP_RETURN_CODE 77)

  foreach(source examples/saxpy.cpp examples/camera.cpp examples/out_of_core.cpp examples/reduction.c tests/conformance/kernels.hpp)
    cmake_path(GET source STEM name)
    add_test(NAME ptx.${name} COMMAND ${CMAKE_COMMAND} -DNVCC=${MEMFERRY_NVCC} -DSOURCE=${PROJECT_SOURCE_DIR}/${source}
                                      -P ${PROJECT_SOURCE_DIR}/tests/cuda/ptx_check.cmake)
  endforeach()
endif()
