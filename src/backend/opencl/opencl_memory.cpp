#include "backend/opencl/opencl_memory.hpp"

#include <future>

namespace mfy::opencl {
namespace {

// The driver lets go once its commands are gone, which takes microseconds. It never does if the application retained
// the cl_mem, and then the application answers for the memory.
constexpr std::chrono::seconds release_patience{2};
// PoCL 3.1 refuses a larger alignment in clSVMAlloc; it is also the size of OpenCL's largest type.
constexpr Size svm_alignment = 128;

struct BufferStorage : Storage {
  void hold(Owned<cl_mem> created, Size bytes) {
    buffer = std::move(created);
    handle = buffer.get();
    size = bytes;
  }
  Owned<cl_mem> buffer;
};

void check_allocation(cl_int status, const char* call) {
  check(status == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : status, call);
}

Owned<cl_mem> create_buffer(const Context& context, cl_mem_flags flags, Size bytes, void* host) {
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> buffer(cl.clCreateBuffer(context.get(), flags, bytes, host, &status));
  check_allocation(status, "clCreateBuffer");
  return buffer;
}

/// Keeps `kept` until the driver has destroyed `buffer`.
template <class T>
void keep_until_destroyed(cl_mem buffer, std::unique_ptr<T> kept) {
  const auto destroyed = [](cl_mem, void* object) { delete static_cast<T*>(object); };
  check(cl.clSetMemObjectDestructorCallback(buffer, destroyed, kept.get()), "clSetMemObjectDestructorCallback");
  static_cast<void>(kept.release());  // NOLINT(bugprone-unused-return-value): the callback has it now
}

struct CoherentStorage final : BufferStorage {
  ~CoherentStorage() override {
    buffer.reset();
    if (svm) cl.clSVMFree(context->get(), svm);
  }
  std::shared_ptr<Context> context;
  void* svm = nullptr;
};

struct MappedStorage final : BufferStorage {
  ~MappedStorage() override {
    if (!mapped) return;
    cl.clEnqueueUnmapMemObject(queue.get(), buffer.get(), mapped, 0, nullptr, nullptr);
    cl.clFinish(queue.get());
  }
  Owned<cl_command_queue> queue;
  void* mapped = nullptr;
};

/// Keeps its promise at its end, since breaking one allocates, and aborts if that fails.
struct LastWord {
  ~LastWord() {
    ignore_errors([this] { promise.set_value(); });
  }
  std::promise<void> promise;
};

struct WrappedStorage final : BufferStorage {
  ~WrappedStorage() override {
    buffer.reset();
    if (destroyed.valid()) destroyed.wait_for(release_patience);
  }
  std::future<void> destroyed;
};

}  // namespace

std::unique_ptr<Storage> allocate_buffer(const Context& context, cl_mem_flags flags, Size bytes) {
  auto storage = std::make_unique<BufferStorage>();
  storage->hold(create_buffer(context, CL_MEM_READ_WRITE | flags, bytes, nullptr), bytes);
  return storage;
}

void make_resident(cl_command_queue queue, const Storage& storage) {
  cl_mem buffer = buffer_of({&storage});
  cl_int status =
      cl.clEnqueueMigrateMemObjects(queue, 1, &buffer, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr);
  if (status == CL_SUCCESS) status = cl.clFinish(queue);
  // A driver that cannot migrate still has a usable buffer.
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY) {
    check_allocation(status, "clEnqueueMigrateMemObjects");
  }
}

std::unique_ptr<Storage> allocate_coherent(const std::shared_ptr<Context>& context, Size bytes, Size alignment) {
  auto storage = std::make_unique<CoherentStorage>();
  storage->context = context;
  const Size padded = bytes + (alignment > svm_alignment ? alignment - svm_alignment : 0);
  storage->svm = cl.clSVMAlloc(context->get(), CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, padded, svm_alignment);
  if (!storage->svm) fail(Code::out_of_memory, "clSVMAlloc refused ", Bytes{padded});
  storage->host = pointer_at(round_up(address_of(storage->svm), alignment));
  prefer_huge_pages(Range::of(storage->host, bytes));
  storage->hold(create_buffer(*context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes, storage->host), bytes);
  return storage;
}

std::unique_ptr<Storage> allocate_over_pages(const Context& context, Size bytes, Size alignment) {
  auto pages = std::make_unique<Pages>(bytes, alignment);
  auto storage = std::make_unique<BufferStorage>();
  storage->hold(create_buffer(context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes, pages->data()), bytes);
  keep_until_destroyed(storage->buffer.get(), std::move(pages));
  return storage;
}

std::unique_ptr<Storage> allocate_mapped(const Context& context, cl_command_queue queue, Size bytes, Size alignment) {
  auto storage = std::make_unique<MappedStorage>();
  const Size padded = bytes + alignment;
  storage->hold(create_buffer(context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, padded, nullptr), bytes);
  check(cl.clRetainCommandQueue(queue), "clRetainCommandQueue");
  storage->queue.reset(queue);
  cl_int status = CL_SUCCESS;
  storage->mapped = cl.clEnqueueMapBuffer(storage->queue.get(), storage->buffer.get(), CL_TRUE,
                                          CL_MAP_READ | CL_MAP_WRITE, 0, padded, 0, nullptr, nullptr, &status);
  check_allocation(status, "clEnqueueMapBuffer");
  storage->host = pointer_at(round_up(address_of(storage->mapped), alignment));
  return storage;
}

std::unique_ptr<Storage> wrap_host(const Context& context, Range home, bool read_only) {
  auto storage = std::make_unique<WrappedStorage>();
  const cl_mem_flags access = read_only ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
  storage->hold(create_buffer(context, access | CL_MEM_USE_HOST_PTR, home.size(), home.data()), home.size());
  auto last_word = std::make_unique<LastWord>();
  storage->destroyed = last_word->promise.get_future();
  keep_until_destroyed(storage->buffer.get(), std::move(last_word));
  return storage;
}

std::unique_ptr<Storage> adopt_buffer(const Context& context, cl_mem buffer, Size bytes) {
  if (info<cl_mem_object_type>(cl.clGetMemObjectInfo, buffer, cl_mem_info{CL_MEM_TYPE}) != CL_MEM_OBJECT_BUFFER) {
    fail(Code::invalid_argument, "the cl_mem is not a buffer");
  }
  if (info<cl_context>(cl.clGetMemObjectInfo, buffer, cl_mem_info{CL_MEM_CONTEXT}) != context.get()) {
    fail(Code::invalid_argument, "the cl_mem belongs to another context than this device; adopt that context first");
  }
  const auto size = info<std::size_t>(cl.clGetMemObjectInfo, buffer, cl_mem_info{CL_MEM_SIZE});
  if (bytes > size) fail(Code::out_of_range, "cannot adopt ", Bytes{bytes}, " of a cl_mem of ", Bytes{size});
  auto storage = std::make_unique<BufferStorage>();
  check(cl.clRetainMemObject(buffer), "clRetainMemObject");
  storage->hold(Owned<cl_mem>(buffer), bytes == 0 ? size : bytes);
  storage->read_only =
      (info<cl_mem_flags>(cl.clGetMemObjectInfo, buffer, cl_mem_info{CL_MEM_FLAGS}) & CL_MEM_READ_ONLY) != 0;
  return storage;
}

Owned<cl_mem> create_sub_buffer(const Context& context, Place place, Size bytes) {
  cl_mem parent = buffer_of(place);
  cl_buffer_region region{place.offset, bytes};
  // Sub-buffers do not nest, and an adopted buffer may be one.
  if (auto* outer = info<cl_mem>(cl.clGetMemObjectInfo, parent, cl_mem_info{CL_MEM_ASSOCIATED_MEMOBJECT})) {
    region.origin += info<std::size_t>(cl.clGetMemObjectInfo, parent, cl_mem_info{CL_MEM_OFFSET});
    parent = outer;
  }
  // Rusticl 22.3 and Oclgrind 21.10 accept any origin, which would hide the mistake until another driver runs it.
  const Size needed =
      info<cl_uint>(cl.clGetDeviceInfo, context.device, cl_device_info{CL_DEVICE_MEM_BASE_ADDR_ALIGN}) / 8;
  if (needed != 0 && region.origin % needed != 0) {
    fail(Code::invalid_argument, "OpenCL cannot address a slice at byte offset ", region.origin,
         ": on this device it must start at a multiple of ", needed, " bytes; pass the whole buffer and an offset");
  }
  return create("clCreateSubBuffer", cl.clCreateSubBuffer, parent, cl_mem_flags{0},
                cl_buffer_create_type{CL_BUFFER_CREATE_TYPE_REGION}, &region);
}

}  // namespace mfy::opencl
