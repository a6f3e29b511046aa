#include "backend/host/cpu_queue.hpp"

#include <atomic>

#include "base/cpu/cpu_copy.hpp"
#include "base/cpu/cpu_scatter.hpp"
#include "base/wakeup.hpp"

namespace mfy {
namespace {

std::byte* bytes_at(Place place) { return pointer_at(place.storage->address + place.offset); }

std::byte* bytes_at(CopyEnd end) { return end.place.storage ? bytes_at(end.place) : end.host; }

class CpuFence final : public Fence {
 public:
  CpuFence(std::shared_ptr<CommandList> commands, unsigned polls_to_run, bool runs_at_a_peek,
           std::shared_ptr<Clock::time_point> time)
      : commands_(std::move(commands)),
        position_(commands_->pushed()),
        polls_to_run_(polls_to_run),
        runs_at_a_peek_(runs_at_a_peek),
        time_(std::move(time)) {}

  bool done(Effort effort) override {
    const bool runs =
        polls_to_run_ != 0 && (effort == Effort::push || (effort == Effort::poll && ++polls_ >= polls_to_run_));
    return runs || runs_at_a_peek_ ? commands_->advance_to(position_) : commands_->reached(position_);
  }
  void wait() override { commands_->run_to(position_); }
  std::chrono::nanoseconds since(const Fence& start) const override {
    return *time_ - *static_cast<const CpuFence&>(start).time_;
  }

 private:
  std::shared_ptr<CommandList> commands_;
  Size position_;
  unsigned polls_to_run_;
  bool runs_at_a_peek_;
  std::atomic<Size> polls_{0};
  std::shared_ptr<Clock::time_point> time_;
};

}  // namespace

void CpuQueue::write(const std::byte* from, Place to, Size bytes) {
  call([from, to = bytes_at(to), bytes] { cpu_copy(to, from, bytes); });
}

void CpuQueue::read(Place from, std::byte* to, Size bytes) {
  call([from = bytes_at(from), to, bytes] { cpu_copy(to, from, bytes); });
}

void CpuQueue::copy(Place from, Place to, Size bytes) { CpuQueue::write(bytes_at(from), to, bytes); }

void CpuQueue::copy_box(CopyEnd from, CopyEnd to, const Box& box) {
  call([from = bytes_at(from), to = bytes_at(to), rows = box.strides()] { cpu_copy(to, from, rows); });
}

void CpuQueue::copy_pieces(CopyEnd from, CopyEnd to, const Pieces& pieces, bool /*is_locked*/) {
  call([from = bytes_at(from), to = bytes_at(to), pieces] { cpu_copy(to, from, pieces); });
}

void CpuQueue::fill(Place to, Size bytes, std::span<const std::byte> pattern) {
  call([to = bytes_at(to), bytes, kept = std::vector(pattern.begin(), pattern.end())] { cpu_fill(to, bytes, kept); });
}

void CpuQueue::call(HostWork work) { push({std::move(work), nullptr}); }

std::shared_ptr<Fence> CpuQueue::record_fence(bool timed) {
  auto time = timed ? std::make_shared<Clock::time_point>() : nullptr;
  if (timed) call([time] { *time = Clock::now(); });
  return std::make_shared<CpuFence>(commands_, polls_to_run_, runs_at_a_peek(), std::move(time));
}

bool CpuQueue::wait(const std::shared_ptr<Fence>& fence) {
  push({nullptr, fence});
  return true;
}

void CpuQueue::finish() { commands_->run_to(commands_->pushed()); }

}  // namespace mfy
