# Everything but the C entry points, as objects, so that unit tests can reach inside.
add_library(memferry_internals OBJECT
  base/address_space.cpp base/copy_loops.cpp base/cpu_copy.cpp base/failure.cpp base/page_locks.cpp base/pages.cpp
  base/process.cpp base/settings.cpp base/workers.cpp
  backend/backend.cpp backend/description.cpp backend/left_out.cpp backend/storage.cpp
  backend/host/command_list.cpp backend/host/cpu_queue.cpp backend/host/host_backend.cpp
  backend/sim/sim_backend.cpp backend/opencl/opencl_traits.cpp backend/cuda/ptx_entry.cpp
  core/allocate.cpp core/allocation.cpp core/allocator.cpp core/arena.cpp core/attached.cpp core/deferred.cpp
  core/device.cpp core/drivers.cpp core/host_function.cpp core/import.cpp core/kernel.cpp core/native.cpp
  core/pin_registry.cpp core/pool.cpp core/registration.cpp core/restraint.cpp core/scratch.cpp core/staging.cpp
  core/stream.cpp core/timeline.cpp
  transfer/copy.cpp transfer/end.cpp transfer/fill.cpp transfer/mapping.cpp transfer/move.cpp transfer/ring.cpp
  transfer/route_choice.cpp)
# Tensors, strided copies and batches.
if(TARGET memferry_cuda_headers AND MEMFERRY_NVCC)
  set(nvcc ${MEMFERRY_NVCC})
endif()
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake)
add_custom_command(OUTPUT rearrange.cpp DEPENDS transfer/rearrange.h ${embed} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/transfer/rearrange.h -DOUTPUT=rearrange.cpp
          -DNVCC=${nvcc} -P ${embed})
target_sources(memferry_internals PRIVATE
  base/cpu_scatter.cpp base/plane_loops.cpp base/strides.cpp core/dlpack.cpp core/dtype.cpp core/layout.cpp
  core/tensor.cpp transfer/batch_copy.cpp transfer/binding.cpp transfer/device_kernels.cpp transfer/operand.cpp
  transfer/overlap.cpp transfer/scattered_choice.cpp transfer/scattered_move.cpp transfer/scattered_pieces.cpp
  transfer/scattered_strides.cpp transfer/strided_copy.cpp ${CMAKE_CURRENT_BINARY_DIR}/rearrange.cpp)

# Files. nlohmann-json is only headers, and only formats/json.cpp sees them.
memferry_require(nlohmann_json 3.9 nlohmann-json3-dev json-devel)
target_sources(memferry_internals PRIVATE
  base/escape.cpp base/input_file.cpp base/output_file.cpp transfer/file_job.cpp transfer/file_read.cpp
  transfer/file_region.cpp transfer/file_write.cpp formats/detect.cpp formats/header.cpp formats/json.cpp
  formats/load.cpp formats/model_folder.cpp formats/npy.cpp formats/safetensors.cpp formats/save.cpp
  formats/tensor_file.cpp)
target_link_libraries(memferry_internals PRIVATE nlohmann_json::nlohmann_json)

# The checker, the trace and the log.
target_sources(memferry_internals PRIVATE
  base/mapping_mark.cpp base/trace.cpp
  core/label.cpp core/observers.cpp core/operation.cpp core/route_log.cpp
  core/checker/attachments.cpp core/checker/checker.cpp core/checker/flight.cpp core/checker/footprint.cpp
  core/checker/history.cpp core/checker/order.cpp core/checker/stale_imports.cpp core/checker/state.cpp
  core/checker/veil.cpp transfer/observed_scatter.cpp)

# Teams of ranks.
target_sources(memferry_internals PRIVATE
  cluster/agreement.cpp cluster/all_reduce.cpp cluster/heap.cpp cluster/lone_engine.cpp cluster/message.cpp
  cluster/pipeline.cpp cluster/placement.cpp cluster/team.cpp cluster/team_scratch.cpp)

target_include_directories(memferry_internals PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(memferry_internals PUBLIC Threads::Threads ${CMAKE_DL_LIBS} PRIVATE memferry_warnings)

if(TARGET memferry_opencl_headers)
  target_sources(memferry_internals PRIVATE
    backend/opencl/opencl_api.cpp backend/opencl/opencl_backend.cpp backend/opencl/opencl_memory.cpp
    backend/opencl/opencl_program.cpp backend/opencl/opencl_queue.cpp)
  target_link_libraries(memferry_internals PRIVATE memferry_opencl_headers)
  set_property(SOURCE backend/left_out.cpp APPEND PROPERTY COMPILE_DEFINITIONS MEMFERRY_WITH_OPENCL)
endif()

if(TARGET memferry_cuda_headers)
  target_sources(memferry_internals PRIVATE
    backend/cuda/cuda_api.cpp backend/cuda/cuda_backend.cpp backend/cuda/cuda_context.cpp backend/cuda/cuda_memory.cpp
    backend/cuda/cuda_boxes.cpp backend/cuda/cuda_program.cpp backend/cuda/cuda_queue.cpp)
  target_link_libraries(memferry_internals PRIVATE memferry_cuda_headers)
  set_property(SOURCE backend/left_out.cpp APPEND PROPERTY COMPILE_DEFINITIONS MEMFERRY_WITH_CUDA)
endif()

add_library(memferry SHARED
  api/boundary.cpp api/buffer.cpp api/copy.cpp api/device.cpp api/host_memory.cpp api/kernel.cpp api/limits.cpp api/native.cpp
  api/scratch.cpp api/sim.cpp api/status.cpp api/stream.cpp)
target_sources(memferry PRIVATE api/batch.cpp api/file.cpp api/layout.cpp api/tensor.cpp)
target_sources(memferry PRIVATE api/engine.cpp api/message.cpp api/team.cpp)
add_library(memferry::memferry ALIAS memferry)
target_include_directories(memferry PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(memferry INTERFACE cxx_std_20)
target_link_libraries(memferry PRIVATE memferry_internals memferry_warnings)
# A vector load of fields that were just stored one by one stalls the CPU, which doubles the cost of a small call.
# Not -ftls-model=initial-exec: it would cover the C++ runtime's variables too, and dlopen fails once those are in use.
foreach(target memferry memferry_internals)
  target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize -fno-plt)
  memferry_precompile(${target})
endforeach()

# nodelete: worker threads, and the handlers for exit and fork, outlive a dlclose.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
target_link_options(memferry PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--as-needed)
set_target_properties(memferry PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})
if(PROJECT_IS_TOP_LEVEL)
  set_target_properties(memferry PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
set_target_properties(memferry memferry_internals PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
