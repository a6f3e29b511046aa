add_library(cuda_double SHARED
  address_space.cpp capture.cpp contexts.cpp control.cpp copies.cpp driver.cpp entry_points.cpp error_names.cpp
  host_pages.cpp launches.cpp memory.cpp modules.cpp ptx.cpp scheduler.cpp streams.cpp)
# The file is named libcuda.so.1 outright: a libcuda.so link beside it would hide a loader that opens the wrong name.
set_target_properties(cuda_double PROPERTIES
  OUTPUT_NAME cuda
  SUFFIX .so.1
  DEBUG_POSTFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib
  CXX_VISIBILITY_PRESET default
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(cuda_double INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(cuda_double PUBLIC memferry_cuda_headers PRIVATE memferry_warnings Threads::Threads)
target_link_options(cuda_double PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
