add_library(hip_double SHARED devices.cpp memory.cpp modules.cpp streams.cpp $<TARGET_OBJECTS:double_core>)
target_include_directories(hip_double PUBLIC ..)
target_link_libraries(hip_double PUBLIC memferry_hip_headers PRIVATE memferry_cuda_headers memferry_warnings Threads::Threads)
target_link_options(hip_double PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(hip_double PROPERTIES OUTPUT_NAME amdhip64 SUFFIX .so.7 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# Without a version in its name, as in PyTorch's folder.
add_library(hiprtc_double MODULE hiprtc.cpp)
target_link_libraries(hiprtc_double PRIVATE memferry_warnings)
set_target_properties(hiprtc_double PROPERTIES OUTPUT_NAME hiprtc)
add_dependencies(hip_double hiprtc_double)

foreach(target hip_double hiprtc_double)
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES DEBUG_POSTFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
endforeach()
