if(CMAKE_CROSSCOMPILING)
  set(INSTALL_GTEST OFF)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)  # Debian's sources of it
else()
  find_package(GTest REQUIRED)
endif()

include(devices.cmake)

if(MEMFERRY_UNITY_TESTS)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
  # GCC takes an included source for a header.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()

add_library(test_support STATIC support/bytes.cpp)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC memferry GTest::gtest_main memferry_warnings)
# Test code is checked, not timed, and unoptimised it compiles several times as fast.
target_compile_options(test_support INTERFACE -O0)
set_source_files_properties(support/bytes.cpp PROPERTIES COMPILE_OPTIONS -O2)

# Lets a program's kernels run on the driver doubles. On a real driver it does nothing.
add_library(kernel_bodies OBJECT support/kernel_bodies.cpp)
target_include_directories(kernel_bodies PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(kernel_bodies PRIVATE memferry_warnings ${CMAKE_DL_LIBS})

# A GoogleTest program of all the sources in one folder.
function(memferry_test_program name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.c)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support ${ARGN})
  target_precompile_headers(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${PROJECT_SOURCE_DIR}/tests/support/fixtures.hpp>")
endfunction()

# Decisions and data structures, with no device.
memferry_test_program(unit_tests unit memferry_internals)
add_test(NAME unit COMMAND unit_tests)

# One suite for every device. Tests with Huge in their name need gigabytes, and run on two.
memferry_test_program(conformance_tests conformance kernel_bodies ${CMAKE_DL_LIBS})
if(TARGET memferry_cuda_headers) # for the toolkit's mdspan, as the C++ library may have none
  get_target_property(toolkit memferry_cuda_headers INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(conformance_tests SYSTEM PRIVATE ${toolkit}/cccl)
endif()
foreach(device IN LISTS MEMFERRY_TEST_DEVICES)
  memferry_add_test(conformance ON ${device} COMMAND conformance_tests --gtest_filter=-*Huge*)
endforeach()

# What only a device under the test's control can show.
memferry_test_program(sim_tests sim)
memferry_add_test(control ON sim COMMAND sim_tests)

add_subdirectory(files)
# The rest needs drivers, or starts programs of its own, which an emulator does not follow.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

set(as_ordinary_user ${CMAKE_CURRENT_SOURCE_DIR}/support/as_ordinary_user.sh)
if(MEMFERRY_SANITIZE)
  set(unless_huge :-*Huge*)
endif()
foreach(device host pocl cuda13)
  memferry_add_test(ordinary_user ON ${device} COMMAND ${as_ordinary_user} $<TARGET_FILE:conformance_tests>
                    --gtest_filter=Pins*:Imports*${unless_huge})
endforeach()
if(NOT MEMFERRY_SANITIZE)
  foreach(device sim pocl)
    memferry_add_test(huge ON ${device} COMMAND conformance_tests --gtest_filter=*Huge* PROPERTIES RESOURCE_LOCK memory)
  endforeach()
endif()

memferry_add_test(ordinary_user_control ON sim COMMAND ${as_ordinary_user} $<TARGET_FILE:sim_tests>
                  --gtest_filter=Pins*:Imports*)

if(TARGET memferry_opencl_headers)
  find_library(MEMFERRY_OPENCL_LIBRARY OpenCL REQUIRED)
  memferry_test_program(opencl_tests opencl memferry_opencl_headers ${MEMFERRY_OPENCL_LIBRARY})
  foreach(device pocl rusticl oclgrind)
    memferry_add_test(opencl ON ${device} COMMAND opencl_tests)
  endforeach()
endif()

if(TARGET memferry_cuda_headers)
  add_subdirectory(cuda_double)
  add_library(keep_context MODULE cuda/preload/keep_context.c)
  target_link_libraries(keep_context PRIVATE memferry_warnings ${CMAKE_DL_LIBS})
  set_target_properties(keep_context PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  memferry_test_program(cuda_tests cuda memferry_cuda_headers cuda_double)
  foreach(device cuda13 cuda12)
    memferry_add_test(cuda ON ${device} COMMAND cuda_tests)
  endforeach()
  memferry_add_test(ordinary_user_cuda ON cuda13 COMMAND ${as_ordinary_user} $<TARGET_FILE:cuda_tests>
                    --gtest_filter=Pins*:Imports*)
endif()

if(hip6 IN_LIST MEMFERRY_TEST_DEVICES)
  add_subdirectory(hip_double)
  memferry_test_program(hip_tests hip hip_double)
  foreach(device hip6 hip7)
    memferry_add_test(hip ON ${device} COMMAND hip_tests)
  endforeach()
endif()

add_subdirectory(cluster)
if(MEMFERRY_FORTRAN)
  add_subdirectory(fortran)
endif()
if(NOT MEMFERRY_SANITIZE)
  add_subdirectory(manual)
endif()
add_subdirectory(process)
if(MEMFERRY_PYTHON)
  add_subdirectory(python)
endif()
add_subdirectory(abi)
add_subdirectory(debugging)
add_subdirectory(survival)
if(MEMFERRY_CLI)
  add_subdirectory(cli)
endif()
if(MEMFERRY_CLI AND MEMFERRY_INSTALL AND NOT MEMFERRY_SANITIZE)
  add_subdirectory(install)
endif()
