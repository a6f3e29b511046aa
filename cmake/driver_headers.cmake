# The drivers' own headers, for the tests, examples and benchmarks that call a driver beside memferry.
# Defines memferry_opencl_headers, memferry_cuda_headers and memferry_hip_headers, each only if it is found.

function(memferry_driver_headers driver)
  string(TOUPPER ${driver} name)
  find_path(MEMFERRY_${name}_INCLUDE_DIR ${ARGN})
  if(MEMFERRY_${name}_INCLUDE_DIR)
    add_library(memferry_${driver}_headers INTERFACE)
    target_include_directories(memferry_${driver}_headers SYSTEM INTERFACE ${MEMFERRY_${name}_INCLUDE_DIR})
  else()
    message(WARNING "memferry: without ${ARGV1}, the tests on ${driver} are left out. `./dev test` fetches it.")
  endif()
endfunction()

if(MEMFERRY_OPENCL)
  memferry_driver_headers(opencl CL/cl.h)
endif()

if(MEMFERRY_CUDA)
  cmake_path(GET MEMFERRY_NVCC PARENT_PATH nvcc_folder)
  memferry_driver_headers(cuda cudaTypedefs.h HINTS ${nvcc_folder}/.. PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES include)
endif()

memferry_driver_headers(hip hip/hip_runtime_api.h PATHS ${PROJECT_SOURCE_DIR}/build/hip-7 NO_DEFAULT_PATH)
if(TARGET memferry_hip_headers)
  target_compile_definitions(memferry_hip_headers INTERFACE __HIP_PLATFORM_AMD__)
endif()
