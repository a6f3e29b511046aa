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
target_link_libraries(from_c PRIVATE memferry::memferry)
target_link_libraries(from_cpp PRIVATE memferry::memferry)
