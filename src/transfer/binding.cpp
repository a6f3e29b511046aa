#include "transfer/binding.hpp"

#include "transfer/copy.hpp"

namespace mfy {
namespace {

using SharedOwner = std::shared_ptr<Owner>;

/// An import that shares `owner`, who is only told once the whole binding has succeeded.
Held import_for(Device& device, Range home, ImportOptions options, const SharedOwner& owner) {
  // A live import would collect an owner for every frame, and has no need of ours.
  auto share = owner && !find_import(device, home).reference ? std::make_unique<SharedOwner>(owner) : nullptr;
  options.owner = {};
  if (share) options.owner = {[](void* given) { delete static_cast<SharedOwner*>(given); }, share.get()};
  options.skip_upload = true;
  Held import = import_host(device, home, options, {});
  static_cast<void>(share.release());  // NOLINT(bugprone-unused-return-value): the import has it now
  return import;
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
  Ref<Attached> keeper;
  if (owner) {
    keeper = Attached::create(stream.device(), Memory::borrowed, 0);
    keeper->owners.push_back(owner);
  }
  Held import = import_for(stream.device(), home, options, owner);
  import.slice.size = storage.size;
  const Transfer moved = publish(stream, import.slice);
  Owner::commit(owner);
  storage.replace(std::move(import), std::move(keeper));
  return moved;
}

}  // namespace mfy
