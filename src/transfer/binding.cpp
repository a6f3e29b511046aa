#include "transfer/binding.hpp"

#include "transfer/copy.hpp"

namespace mfy {
namespace {

using SharedOwner = std::shared_ptr<Owner>;

/// An import that shares `owner`, who is only told once the whole binding has succeeded.
BufferRef import_for(Device& device, Range home, ImportOptions options, const SharedOwner& owner) {
  // A live import would collect an owner for every frame, and has no need of ours.
  auto share = owner && !find_import(device, home).reference ? std::make_unique<SharedOwner>(owner) : nullptr;
  options.owner = {};
  if (share) options.owner = {[](void* given) { delete static_cast<SharedOwner*>(given); }, share.get()};
  options.skip_upload = true;
  BufferRef import = import_host(device, home, options, {});
  static_cast<void>(share.release());  // NOLINT(bugprone-unused-return-value): the import has it now
  return import;
}

/// What a tensor of `bytes` imports: no more than it needs, but for a size that the device can share.
Range needed_of(Device& device, Range home, Size bytes) {
  const Size rounded = round_up(bytes, device.description().import_rule.size_multiple);
  const Range exact{home.begin, home.begin + bytes};
  return rounded > home.size() || find_import(device, exact).reference ? exact
                                                                       : Range{home.begin, home.begin + rounded};
}

/// After a failure the caller may free the memory, whatever its owner, so the import must be able to end at once.
Transfer publish_first(Stream& stream, const BufferRef& import) {
  return stream.timeline().waiting_on_failure([&] { return publish(stream, import.slice); });
}

[[noreturn]] void explain_refusal(const Failure& failure, const TensorStorage& storage, Range home) {
  const BufferRef present = storage.memory();
  const bool is_own =
      present.reference && present.slice.home() && Range::of(present.slice.home(), present.slice.size).touches(home);
  if (!is_own || (failure.code() != Code::import_refused && failure.code() != Code::read_only)) throw failure;
  fail(failure.code(), failure.what(),
       ". The tensor is bound to such memory: unbind it first, or hold one import of all the memory");
}

}  // namespace

Transfer bind(Stream& stream, const Tensor& tensor, Range home, ImportOptions options) {
  stream.timeline().check();
  TensorStorage& storage = tensor.storage();
  if (home.size() < storage.size) {
    fail(Code::size_mismatch, "the tensor, of shape ", shape_text(tensor.layout), ", needs ", Bytes{storage.size},
         " with its padding, and the memory has ", Bytes{home.size()});
  }
  storage.check_not_mapped();

  const SharedOwner owner = Owner::from(options.owner);
  Ref<ExternalAllocation> keeper;
  if (owner) {
    keeper = ExternalAllocation::create(stream.device(), Allocation::Kind::keeper, 0);
    keeper->owners.push_back(owner);
  }
  const Range needed = needed_of(stream.device(), home, storage.size);
  BufferRef import;
  try {
    import = import_for(stream.device(), needed, options, owner);
  } catch (const Failure& failure) {
    explain_refusal(failure, storage, needed);
  }
  const Transfer moved = publish_first(stream, import);
  import.slice.size = storage.size;
  Owner::commit(owner);
  storage.replace(std::move(import), std::move(keeper), options.read_only);
  return moved;
}

}  // namespace mfy
