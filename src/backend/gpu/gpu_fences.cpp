#include "backend/gpu/gpu_fences.hpp"

#include <algorithm>

namespace mfy::gpu {
namespace {

/// For a driver that can record no event on a context. It gets anywhere only if it is pushed, and that waits.
struct SynchronizeFence final : Fence {
  explicit SynchronizeFence(std::shared_ptr<Context> of) : context(std::move(of)) {}
  bool done(Effort effort) override {
    if (effort == Effort::push) wait();
    return is_done;
  }
  void wait() override {
    if (is_done) return;
    const Current current(*context);
    context->api().CtxSynchronize();
    is_done = true;
  }
  std::chrono::nanoseconds since(const Fence&) const override { return {}; }

  const std::shared_ptr<Context> context;
  std::atomic<bool> is_done{false};
};

struct JointFence final : Fence {
  bool done(Effort effort) override {
    return std::ranges::all_of(parts, [=](const auto& part) { return part->done(effort); });
  }
  void wait() override {
    for (const auto& part : parts) part->wait();
  }
  std::chrono::nanoseconds since(const Fence&) const override { return {}; }

  std::vector<std::unique_ptr<Fence>> parts;
};

}  // namespace

std::shared_ptr<Fence> fence_all_contexts(const Vendor& api) {
  auto fence = std::make_shared<JointFence>();
  int count = 0;
  api.DeviceGetCount(&count);
  for (int device = 0; device < count; ++device) {
    unsigned flags = 0;
    int is_active = 0;
    api.DevicePrimaryCtxGetState(device, &flags, &is_active);
    if (is_active == 0) continue;
    const auto context = std::make_shared<Context>(api, device);
    const Current current(*context);
    if (api.CtxRecordEvent) {
      auto part = std::make_unique<EventFence>(context, false);
      api.CtxRecordEvent(context->get(), part->get());
      fence->parts.push_back(std::move(part));
    } else {
      fence->parts.push_back(std::make_unique<SynchronizeFence>(context));
    }
  }
  return fence;
}

}  // namespace mfy::gpu
