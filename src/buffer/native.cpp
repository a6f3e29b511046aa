#include "buffer/native.hpp"

#include "device/deferred.hpp"
#include "device/observed.hpp"

namespace mfy {

Size kernel_address_of_host(Device& device, Slice slice) {
  const Description& description = device.description();
  if (description.import_method == ImportMethod::in_place) return address_of(slice.host());
  if (!description.has_addresses || slice.allocation->pinned_in != &device.pins()) return 0;
  return device.pins().device_address(*device.backend(), Range::of(slice.host(), slice.size));
}

KernelPlace kernel_place(Device& device, Slice slice) {
  const Description& description = device.description();
  const Allocation& allocation = *slice.allocation;
  if (!slice.is_host_memory()) {
    if (allocation.device != &device) {
      fail(Code::invalid_argument, "the buffer belongs to ", allocation.device->description().name, ", not to ",
           description.name, "; copy it there first");
    }
    const Place place = slice.place();
    return {place, place.storage->address == 0 ? 0 : place.storage->address + place.offset};
  }
  const Size address = kernel_address_of_host(device, slice);
  if (address == 0) {
    fail(Code::unsupported, description.name, " cannot address this host memory; ",
         description.has_addresses ? "pin it for that device, import it" : "import it",
         " or copy it to a device buffer");
  }
  return {{}, address};
}

KernelPlace record_native_use(Stream& stream, Slice slice, bool read_only) {
  stream.timeline().check();
  if (slice.size == 0) return {};
  const bool writes = !read_only && kernels_may_write(slice);
  check_access(slice, writes);
  const KernelPlace found = kernel_place(stream.device(), slice);
  if (writes) note_lending(slice);
  Access access = writes ? writing(slice) : Access{slice.allocation};
  access.native = true;
  const MemoryAccess touch{slice, writes};
  observed(stream, {"lending", Operation::Kind::lending, Timing::queued, {&touch, 1}},
           [&] { stream.submit({&access, 1}, [](Queue&, Tick) {}); });
  return found;
}

void check_api(const Device& device, Api api) {
  if (device.description().api == api) return;
  fail(Code::invalid_argument, device.description().name, " is not a device of the ", name_of(api), " back end");
}

Ref<Stream> adopt_stream(Device& device, void* queue, OwnerCallback callback) {
  const auto owner = Owner::from(callback);
  auto stream = Stream::create(device, device.backend()->adopt_queue(queue));
  if (owner) stream->set_owner(owner);
  Owner::commit(owner);
  return stream;
}

Ref<Allocation> adopt_memory(Device& device, void* handle, Size bytes, bool read_only, OwnerCallback callback) {
  collect_deferred_if_due();
  const auto owner = Owner::from(callback);
  std::unique_ptr<Storage> storage = device.backend()->adopt_memory(handle, bytes);
  Ref<ExternalAllocation> adopted = ExternalAllocation::create(device, Allocation::Kind::adopted, storage->size);
  adopted->read_only = read_only;
  adopted->place = {storage.get(), 0};
  adopted->range = {storage->address, storage->address + storage->size};
  adopted->storage = std::move(storage);
  adopted->waits_when_dropped = !owner;
  if (owner) adopted->owners.push_back(owner);
  // Bytes that are adopted twice are found under their first Buffer.
  if (device.description().has_addresses) device.adopted().insert(*adopted);
  Owner::commit(owner);
  return Ref<Allocation>::adopt(adopted.leak());
}

void wait_for_native_event(Stream& stream, void* event) {
  const Access unknown{nullptr, false, HostWrites::external};
  stream.submit({&unknown, 1}, [event](Queue& queue, Tick) { queue.wait_native(event); });
}

}  // namespace mfy
