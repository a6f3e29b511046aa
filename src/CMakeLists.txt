# Adds every source in the folders. Parsing headers is most of the time that a source takes, so those of one call are
# compiled as one file, and their private names must differ.
function(memferry_sources target first_folder)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${first_folder}/*.cpp ${ARGN})
  target_sources(${target} PRIVATE ${sources})
  string(MAKE_C_IDENTIFIER ${first_folder} group)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endfunction()

# Everything but the C entry points, as objects, so that unit tests can reach inside.
add_library(memferry_internals OBJECT)
memferry_sources(memferry_internals base base/os base/cpu)
memferry_sources(memferry_internals backend backend/host backend/sim sync memory)
memferry_sources(memferry_internals backend/gpu backend/hip)
memferry_sources(memferry_internals device buffer kernel tensor)
memferry_sources(memferry_internals transfer transfer/plan transfer/scheduler transfer/file)
memferry_sources(memferry_internals formats)
memferry_sources(memferry_internals cluster diagnostics diagnostics/checker)
# These two need no driver.
target_sources(memferry_internals PRIVATE backend/opencl/opencl_traits.cpp backend/cuda/ptx_entry.cpp)
target_include_directories(memferry_internals PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(memferry_internals PUBLIC Threads::Threads ${CMAKE_DL_LIBS} PRIVATE memferry_warnings)

target_link_libraries(memferry_internals PRIVATE memferry_json)
# Only these three see nlohmann-json. In a larger file GCC stops inlining its lexer.
set_source_files_properties(formats/json.cpp base/json_string.cpp backend/hip/code_object.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(base/json_string.cpp backend/hip/code_object.cpp PROPERTIES COMPILE_OPTIONS -Os)

if(MEMFERRY_OPENCL)
  memferry_sources(memferry_internals backend/opencl)
  set_property(SOURCE backend/table.cpp APPEND PROPERTY COMPILE_DEFINITIONS MEMFERRY_WITH_OPENCL)
endif()

if(MEMFERRY_CUDA)
  memferry_sources(memferry_internals backend/cuda)
  set_property(SOURCE backend/table.cpp APPEND PROPERTY COMPILE_DEFINITIONS MEMFERRY_WITH_CUDA)
  set(nvcc ${MEMFERRY_NVCC})
endif()

# The library's own kernels.
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake)
add_custom_command(OUTPUT rearrange.cpp DEPENDS transfer/rearrange.h ${embed} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/transfer/rearrange.h -DOUTPUT=rearrange.cpp
          -DNVCC=${nvcc} -P ${embed})
target_sources(memferry_internals PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/rearrange.cpp)

# Shared unless the project says otherwise. The Python package loads it as a file of its own.
if(DEFINED BUILD_SHARED_LIBS AND NOT BUILD_SHARED_LIBS AND NOT MEMFERRY_PYTHON)
  add_library(memferry STATIC)
  set(memferry_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER memferry_runtime INCLUDE REGEX "^(m|.*c\\+\\+.*)$")
  list(APPEND memferry_runtime pthread ${CMAKE_DL_LIBS})
  target_link_libraries(memferry PRIVATE ${memferry_runtime})
else()
  add_library(memferry SHARED)
  # nodelete: worker threads, and the handlers for exit and fork, outlive a dlclose.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
  target_link_options(memferry PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--as-needed)
  set_target_properties(memferry PROPERTIES SOVERSION 0 LINK_DEPENDS ${exports})
  if(NOT SKBUILD)  # a wheel holds no links
    set_target_properties(memferry PROPERTIES VERSION ${PROJECT_VERSION})
  endif()
endif()
set(memferry_runtime ${memferry_runtime} PARENT_SCOPE)
memferry_sources(memferry api)
add_library(memferry::memferry ALIAS memferry)
set(headers $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(memferry PUBLIC ${headers})
target_link_libraries(memferry PRIVATE $<BUILD_INTERFACE:memferry_internals> $<BUILD_INTERFACE:memferry_warnings>)
target_compile_features(memferry INTERFACE cxx_std_20)
# Not cuda_std_20, which CMake knows for nvcc only from 3.25.2. A target's own CUDA_STANDARD is left alone.
target_compile_options(memferry INTERFACE
  $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<NOT:$<BOOL:$<TARGET_PROPERTY:CUDA_STANDARD>>>>:-std=c++20>)

# The same library, for code that uses only the C API and keeps its own C++ standard.
add_library(memferry_c INTERFACE)
add_library(memferry::c ALIAS memferry_c)
set_target_properties(memferry_c PROPERTIES EXPORT_NAME c)
target_include_directories(memferry_c INTERFACE ${headers})
target_link_libraries(memferry_c INTERFACE $<LINK_ONLY:memferry>)

# A vector load of fields that were just stored one by one stalls the CPU, which doubles the cost of a small call.
# Not -ftls-model=initial-exec: it would cover the C++ runtime's variables too, and dlopen fails once those are in use.
foreach(target memferry memferry_internals)
  target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize -fno-plt)
  # GCC takes an included source for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  set_target_properties(memferry PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
set_target_properties(memferry memferry_internals PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
