#include "tensor/dlpack.hpp"

#include <charconv>

#include "base/os/mapping_mark.hpp"
#include "buffer/allocate.hpp"
#include "buffer/native.hpp"
#include "device/observed.hpp"

namespace mfy::dlpack {
namespace {

/// The protocol takes a device's number from its name.
Where native_place_of(const Description& device) {
  Where where{device.dlpack.device};
  if (const std::size_t colon = device.name.find(':'); colon != std::string::npos) {
    std::from_chars(device.name.data() + colon + 1, device.name.data() + device.name.size(), where.id);
  }
  return where;
}

Where where_is(Stream& stream, Slice slice, Options options) {
  if (!slice.allocation) {  // consumers compare the devices of empty tensors too
    const Description& device = stream.device().description();
    return device.direct_access && !options.native ? Where{} : native_place_of(device);
  }
  const Description& device = slice.allocation->device->description();
  if (slice.is_host_memory())
    return {options.native && slice.allocation->pinned_in ? device.dlpack.pinned : DeviceType::cpu};
  if (slice.place().storage->migrates)
    return options.as_device || device.dlpack.managed == DeviceType::none ? native_place_of(device)
                                                                          : Where{device.dlpack.managed};
  return slice.host_address() && !options.native ? Where{} : native_place_of(device);
}

/// Waits until the CPU may touch the memory.
void hand_to_host(Stream& stream, Slice slice, bool read_only) {
  Allocation& allocation = *slice.allocation;
  allocation.check_access(!read_only);
  if (!read_only) note_lending(slice);
  // A driver that wraps memory may keep a copy of it, which a read into that memory brings back.
  if (allocation.is_shared_import() && !slice.is_host_memory() && !allocation.read_only &&
      allocation.device == &stream.device()) {
    const Access access = writing(slice);
    stream.submit({&access, 1}, [&](Queue& queue, Tick) { queue.read(slice.place(), slice.home(), slice.size); });
  }
  const MemoryAccess touch{slice, !read_only || allocation.is_shared_import()};
  observed(stream, {"export", Operation::Kind::lending, Timing::queued, {&touch, 1}},
           [&] { allocation.wait_for_uses(touch.writes); });
  stream.timeline().check();
  // Its consumer may hand it to a device, on a stream that nobody names.
  allocation.device->exports().lend(allocation);
}

Layout layout_of(const Elements& given, std::uint64_t flags) {
  const DType dtype{given.dtype.code, given.dtype.bits, given.dtype.lanes};
  if (given.rank < 0 || (given.rank > 0 && !given.shape)) {
    fail(Code::invalid_argument, "the DLPack tensor has rank ", given.rank, given.rank < 0 ? "" : " and no shape");
  }
  const auto rank = static_cast<Size>(given.rank);
  check_rank(rank);
  check_dtype(dtype);
  if (dtype.is_sub_byte() && (flags & padded_flag) != 0) {
    fail(Code::unsupported, "the DLPack tensor pads each ", dtype, " to a byte; export it as uint8");
  }
  std::vector<Size> shape(rank);
  std::vector<std::int64_t> strides(rank);
  for (Size axis = 0; axis < rank; ++axis) {
    if (given.shape[axis] < 0) fail(Code::invalid_argument, "axis ", axis, " has ", given.shape[axis], " elements");
    shape[axis] = static_cast<Size>(given.shape[axis]);
    if (given.strides && shape[axis] > 1 &&
        __builtin_mul_overflow(given.strides[axis], dtype.width(), &strides[axis])) {
      fail(Code::out_of_range, "axis ", axis, " has a stride of ", given.strides[axis],
           " elements, too large to count");
    }
  }
  if (!given.strides) return Layout::dense(dtype, shape);
  // Producers put anything where a stride does not matter.
  const Layout dense = Layout::dense(dtype, shape);
  for (Size axis = 0; axis < rank; ++axis) {
    if (shape[axis] <= 1) strides[axis] = dense.axes[axis].stride;
  }
  return Layout::strided(dtype, shape, strides);
}

/// The `bytes` that start `before` bytes ahead of the first element.
BufferRef attach(Device& device, const Elements& given, Size before, Size bytes, bool read_only) {
  const DeviceType type = given.device.type;
  const Size start = address_of(given.data) + given.byte_offset - before;
  if (!given.data) fail(Code::invalid_argument, "the DLPack tensor has elements and no data");
  if (type == DeviceType::cpu) {
    const Range range = host_range(pointer_at(start), bytes);
    // A view of a tensor that has no memory is exported as its offset from null.
    if (!is_mapped(range))
      fail(Code::invalid_argument, "the DLPack tensor has no memory at ", static_cast<const void*>(range.data()));
    return BufferRef(borrow(device, range, read_only, {}));
  }
  if (is_pinned_host(type))
    return BufferRef(pin(device, host_range(pointer_at(start), bytes), {read_only, false, false, {}}));

  const DlpackTypes& own = device.description().dlpack;
  if (type == DeviceType::none || (type != own.device && type != own.managed)) {
    fail(Code::invalid_argument, "the DLPack tensor is on device type ", static_cast<std::int32_t>(type), ", which ",
         device.description().name, " is not; open its device");
  }
  if (!device.description().has_addresses) {
    if (given.byte_offset < before) fail(Code::out_of_range, "the DLPack tensor reaches before its cl_mem");
    const Size offset = given.byte_offset - before;
    return {adopt_memory(device, given.data, checked_add(offset, bytes).value_or(unlimited), read_only, {}), offset,
            bytes};
  }
  if (type != DeviceType::extension) return BufferRef(adopt_memory(device, pointer_at(start), bytes, read_only, {}));

  BufferRef own_memory = find_buffer(device, start);
  const Size offset = own_memory.reference ? start - kernel_place(device, own_memory.slice).address : 0;
  if (!fits(offset, bytes, own_memory.slice.size)) {
    fail(Code::invalid_argument, "the DLPack tensor does not lie in a buffer of ", device.description().name);
  }
  own_memory.slice = own_memory.slice.part(offset, bytes);
  return own_memory;
}

}  // namespace

Exported::~Exported() {
  // The consumer may have gone on using a stream that we have let go of meanwhile.
  Allocation* const allocation = memory.reference.get();
  if (lent_to && !lent_to->is_open_since(lent_at))
    ignore_errors([&] { allocation->device->exports().lend(*allocation); });
}

Where where_is(Stream& stream, const Tensor& tensor, Options options) {
  return where_is(stream, tensor.memory_for(false).slice, options);
}

std::unique_ptr<Exported> export_tensor(Stream& stream, const Tensor& tensor, Options options) {
  stream.timeline().check();
  const Layout& layout = tensor.layout;
  const auto width = static_cast<std::int64_t>(layout.dtype.width());
  const Size rank = layout.axes.size();
  auto made = std::make_unique<Exported>();
  made->numbers.resize(2 * rank);
  for (Size axis = 0; axis < rank; ++axis) {
    const auto [count, stride] = layout.axes[axis];
    if (count > 1 && stride % width != 0) {
      fail(Code::unsupported, "axis ", axis, " has a stride of ", stride, ", and DLPack needs a whole number of ",
           layout.dtype, " elements; copy the tensor to a dense one");
    }
    made->numbers[axis] = static_cast<std::int64_t>(count);
    made->numbers[rank + axis] = stride / width;
  }
  if (layout.dtype.is_sub_byte() && layout.offset % 8 != 0) {
    fail(Code::unsupported, "the tensor starts inside a byte, which DLPack cannot express");
  }
  made->tensor.rank = static_cast<std::int32_t>(rank);
  made->tensor.dtype = {layout.dtype.code, layout.dtype.bits, layout.dtype.lanes};
  made->tensor.shape = made->numbers.data();
  made->tensor.strides = made->numbers.data() + rank;
  made->memory = tensor.memory_for(false);
  const Slice slice = made->memory.slice;
  made->tensor.device = where_is(stream, slice, options);
  const bool read_only = options.read_only || tensor.read_only();
  made->flags = read_only ? read_only_flag : 0;
  if (layout.elements() == 0) return made;
  BackgroundWork::wait_for_those_on(*slice.allocation, !read_only);

  const Size offset = layout.dtype.is_sub_byte() ? layout.offset / 8 : layout.offset;
  if (made->tensor.device.type == DeviceType::cpu || is_pinned_host(made->tensor.device.type)) {
    hand_to_host(stream, slice, read_only);
    made->tensor.data = slice.host_address() + offset;
    return made;
  }
  const KernelPlace found = record_native_use(stream, slice, read_only);
  made->lent_to = &stream.timeline();
  made->lent_at = stream.timeline().submitted();
  if (found.address != 0) {
    made->tensor.data = pointer_at(found.address + offset);
  } else {
    made->tensor.data = found.place.storage->handle;
    made->tensor.byte_offset = found.place.offset + offset;
  }
  return made;
}

Ref<Tensor> import_tensor(Device& device, Managed& managed, Options options) {
  if (managed.major != 1) {
    fail(Code::unsupported, "the tensor is of DLPack version ", managed.major, ".", managed.minor, ", and not 1.x");
  }
  Layout layout = layout_of(managed.tensor, managed.flags);
  if (layout.dtype.is_sub_byte() && layout.offset % 8 != 0) {
    fail(Code::unsupported, "the DLPack tensor's lowest element starts inside a byte");
  }
  const bool read_only = options.read_only || (managed.flags & read_only_flag) != 0;
  const auto call_deleter = [](void* given) {
    if (auto* const done = static_cast<Managed*>(given); done->deleter) done->deleter(done);
  };
  const auto owner = Owner::from({call_deleter, &managed});
  const Size before = layout.dtype.is_sub_byte() ? layout.offset / 8 : layout.offset;
  BufferRef memory = layout.size == 0 ? BufferRef() : attach(device, managed.tensor, before, layout.size, read_only);
  // On sim the memory is a Buffer of our own already, which needs no owner.
  if (memory.reference && managed.tensor.device.type != DeviceType::extension) {
    auto& external = static_cast<ExternalAllocation&>(*memory.reference);
    external.add_owner(owner);
    external.waits_when_dropped = false;
  }
  Ref<Tensor> tensor = Tensor::over(std::move(memory), std::move(layout), read_only, true);
  Owner::commit(owner);
  return tensor;
}

}  // namespace mfy::dlpack
