# The HIP double is built on the same objects.
add_library(double_core OBJECT
  address_space.cpp capture.cpp contexts.cpp control.cpp copies.cpp driver.cpp entry_points.cpp error_names.cpp
  boxes.cpp host_pages.cpp launches.cpp library_kernels.cpp memory.cpp modules.cpp ptx.cpp scheduler.cpp streams.cpp)
set_target_properties(double_core PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(double_core INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
memferry_precompile(double_core)
target_link_libraries(double_core PUBLIC memferry_cuda_headers Threads::Threads PRIVATE memferry_warnings)

add_library(cuda_double SHARED $<TARGET_OBJECTS:double_core>)
# The file is named libcuda.so.1 outright: a libcuda.so link beside it would hide a loader that opens the wrong name.
set_target_properties(cuda_double PROPERTIES
  OUTPUT_NAME cuda
  SUFFIX .so.1
  DEBUG_POSTFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(cuda_double INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(cuda_double PUBLIC memferry_cuda_headers PRIVATE Threads::Threads)
target_link_options(cuda_double PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic-functions LINKER:-z,nodelete)

add_executable(cuda_double_tests
  tests/box_test.cpp tests/kernel_test.cpp tests/memory_test.cpp tests/process_test.cpp tests/stream_test.cpp)
target_link_libraries(cuda_double_tests PRIVATE
  cuda_double memferry_warnings GTest::gtest_main Threads::Threads ${CMAKE_DL_LIBS})
# Optimizing the assertions takes far longer than running them.
target_compile_options(cuda_double_tests PRIVATE -O0)
# Unlike a RUNPATH, an RPATH wins over a real driver on LD_LIBRARY_PATH.
target_link_options(cuda_double_tests PRIVATE LINKER:--disable-new-dtags)
add_test(NAME cuda_double_tests COMMAND cuda_double_tests)
# The tests start from the default settings, whatever mode the rest of the suite runs in. An empty value is a default.
set(cuda_double_defaults
  CUDA_DOUBLE_VERSION= CUDA_DOUBLE_DEVICES= CUDA_DOUBLE_INIT_ERROR= CUDA_DOUBLE_ATTRIBUTES= CUDA_DOUBLE_PAGEABLE=
  CUDA_DOUBLE_FREES= CUDA_DOUBLE_LEAKS=fail)
set_tests_properties(cuda_double_tests PROPERTIES ENVIRONMENT "${cuda_double_defaults}" TIMEOUT 120)
