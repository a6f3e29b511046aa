# All that the library needs besides a compiler: nlohmann-json's headers, and nvcc for its kernels on CUDA. The drivers
# are opened at run time, and it declares their functions itself.
find_package(Threads REQUIRED)

add_library(memferry_json INTERFACE)
find_package(nlohmann_json 3.9 QUIET)
if(nlohmann_json_FOUND)
  target_link_libraries(memferry_json INTERFACE nlohmann_json::nlohmann_json)
else()
  # pip brings the headers alone, into a folder that is among CMake's prefixes.
  find_path(MEMFERRY_JSON_INCLUDE_DIR nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include)
  if(NOT MEMFERRY_JSON_INCLUDE_DIR)
    message(FATAL_ERROR "nlohmann-json 3.9 or later is missing. Install nlohmann-json3-dev (Debian, Ubuntu) or "
                        "json-devel (Fedora).")
  endif()
  target_include_directories(memferry_json SYSTEM INTERFACE ${MEMFERRY_JSON_INCLUDE_DIR})
endif()

if(MEMFERRY_CUDA)
  # The second suffix is that of NVIDIA's wheels. pip brings them, and ./dev puts them in build/nvcc.
  find_program(MEMFERRY_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
               PATHS /usr/local/cuda /opt/cuda ${PROJECT_SOURCE_DIR}/build/nvcc PATH_SUFFIXES bin nvidia/cu13/bin)
  if(NOT MEMFERRY_NVCC)
    message(WARNING "memferry: there is no nvcc, so on CUDA the driver will do the work of memferry's own kernels, and "
                    "strided copies, batches and conversions will be slower. Run scripts/nvcc.sh to fetch one, or set "
                    "MEMFERRY_NVCC.")
  endif()
endif()
