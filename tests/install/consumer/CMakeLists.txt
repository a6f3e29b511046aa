# A user's project, on an installed memferry or on its sources.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

if(MEMFERRY_SOURCE)
  add_subdirectory(${MEMFERRY_SOURCE} memferry)
else()
  find_package(memferry 0.1 REQUIRED)
endif()

add_executable(from_c round_trip.c)
add_executable(from_cpp quickstart.cpp)
target_link_libraries(from_c PRIVATE memferry::c)
target_link_libraries(from_cpp PRIVATE memferry::memferry)

add_executable(from_cpp17 older_standard.cpp)
set_target_properties(from_cpp17 PROPERTIES CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON)
target_link_libraries(from_cpp17 PRIVATE memferry::c)

if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 90)
  enable_language(CUDA)
  add_executable(from_cuda with_runtime.cu)
  target_link_libraries(from_cuda PRIVATE memferry::memferry)
endif()
