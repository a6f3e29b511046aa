# The back ends need their drivers' headers and nothing else: the drivers are opened at run time.
# Defines memferry_opencl_headers and memferry_cuda_headers, each only if its back end is built.

if(MEMFERRY_OPENCL)
  find_path(MEMFERRY_OPENCL_INCLUDE_DIR CL/cl.h)
  if(NOT MEMFERRY_OPENCL_INCLUDE_DIR)
    message(FATAL_ERROR "CL/cl.h is missing. Install opencl-c-headers (Debian, Ubuntu) or opencl-headers (Fedora, "
                        "Arch), or leave the back end out with -DMEMFERRY_OPENCL=OFF.")
  endif()
  add_library(memferry_opencl_headers INTERFACE)
  target_include_directories(memferry_opencl_headers SYSTEM INTERFACE ${MEMFERRY_OPENCL_INCLUDE_DIR})
endif()

# Only tests need HIP's. `./dev test` puts them here.
find_path(MEMFERRY_HIP_INCLUDE_DIR hip/hip_runtime_api.h PATHS ${PROJECT_SOURCE_DIR}/build/hip-7 NO_DEFAULT_PATH)
if(MEMFERRY_HIP_INCLUDE_DIR)
  add_library(memferry_hip_headers INTERFACE)
  target_include_directories(memferry_hip_headers SYSTEM INTERFACE ${MEMFERRY_HIP_INCLUDE_DIR})
  target_compile_definitions(memferry_hip_headers INTERFACE __HIP_PLATFORM_AMD__)
endif()

if(MEMFERRY_CUDA)
  find_program(MEMFERRY_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
               PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
  cmake_path(GET MEMFERRY_NVCC PARENT_PATH nvcc_folder)
  find_path(MEMFERRY_CUDA_INCLUDE_DIR cudaTypedefs.h
            HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH ${nvcc_folder}/..
            PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES include)
  set(cuda_version 0)
  if(MEMFERRY_CUDA_INCLUDE_DIR)
    file(STRINGS ${MEMFERRY_CUDA_INCLUDE_DIR}/cuda.h cuda_version REGEX "^#define CUDA_VERSION ")
    string(REGEX MATCH "[0-9]+" cuda_version "${cuda_version}")
  endif()
  if(cuda_version GREATER_EQUAL 12000)
    add_library(memferry_cuda_headers INTERFACE)
    target_include_directories(memferry_cuda_headers SYSTEM INTERFACE ${MEMFERRY_CUDA_INCLUDE_DIR})
  else()
    message(STATUS "memferry: no CUDA toolkit of version 12 or later, so the CUDA back end is left out")
  endif()
endif()
