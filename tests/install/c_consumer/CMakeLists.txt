# A user's project that knows no C++, and so does not link its runtime by itself.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

find_package(memferry 0.1 REQUIRED)
add_executable(from_c ../consumer/round_trip.c)
target_link_libraries(from_c PRIVATE memferry::c)
