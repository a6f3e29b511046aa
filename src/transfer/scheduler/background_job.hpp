// A job for the progress thread, with all that it keeps alive, and the Request that stands for it.
#pragma once

#include "device/observed.hpp"
#include "device/request.hpp"
#include "transfer/endpoint.hpp"
#include "transfer/scheduler/job.hpp"

namespace mfy {

/// Each has a queue of the scheduler's on a device, so that the two directions of a link work at once.
enum class Direction { to_device, from_device, within_device };

/// Its starter describes it and calls `start`, all on one thread. It takes no staging memory and queues no command
/// before its gate, the work so far on its stream, is done. So the scheduler's queues never wait.
class BackgroundJob final : public BackgroundWork {
 public:
  enum class Kind { copy, file_read, file_write };

  /// `what` is "the copy of 16 bytes" or the like.
  BackgroundJob(Stream& stream, Kind kind, std::string what);

  // For its starter.

  /// Every allocation and host range that it touches.
  void use(const Endpoint& end, bool writes);
  /// Anything else that its spans point to.
  void keep(std::shared_ptr<const void> thing) { parts_->kept.push_back(std::move(thing)); }
  /// The scheduler's queue for commands on `device` that use `memory`.
  Stream& queue_for(Device& device, Direction direction, std::span<const MemoryAccess> memory);
  void add(std::unique_ptr<SpanSource> spans) { parts_->job.add(std::move(spans)); }
  /// It begins only when that one has finished, however it has.
  void follow(std::shared_ptr<BackgroundJob> earlier) { parts_->earlier = std::move(earlier); }
  /// It goes on from where `first` ends, and fails if that does. It has no gate, and touches no memory of the user's.
  void continue_from(std::shared_ptr<BackgroundJob> first);
  /// `describe()` calls `observe` for each operation that it consists of, and is called only while somebody observes.
  Ref<Request> start(const Transfer& planned, const std::function<void()>& describe);
  void observe(Operation operation, const Transfer& planned);

  // For its Request.

  const Transfer& planned() const { return planned_; }
  void cancel() noexcept override;
  /// It has been submitted, and has not failed so far.
  void order_before(Stream& stream);

  // For the progress thread, until it calls `finish`.

  using BackgroundWork::enter;
  bool uses_files() const { return kind_ != Kind::copy; }
  bool is_cancelled() const { return is_cancelled_; }
  Failure cancellation() const noexcept;
  /// Null if the stream was idle.
  const Event* gate() const { return parts_->gate.get(); }
  /// Whether a job that it comes after has yet to finish.
  bool is_held_back() const;
  /// Why it is not to begin.
  std::optional<Failure> obstacle() const noexcept;
  Job& job() { return parts_->job; }
  void publish_progress() noexcept;
  void finish(const std::optional<Failure>& failure) noexcept;

 private:
  /// Destroyed from the last to the first.
  struct Parts {
    Ref<Device> device;
    Ref<Event> gate{};
    std::shared_ptr<BackgroundJob> first{};
    std::shared_ptr<BackgroundJob> earlier{};
    std::vector<std::shared_ptr<const void>> kept{};
    std::vector<std::shared_ptr<Stream>> queues{};
    Job job{true};
  };

  void tell_of_end(bool succeeded, bool holds_memory) override;
  void drop_references() noexcept override;

  Stream& stream_;  // only until it has started
  RouteCounts& counts_;
  const Kind kind_;
  std::vector<Access> accesses_;
  bool lacks_owner_ = false;
  Transfer planned_;
  std::list<std::pair<Observations, Transfer>> observed_;
  std::atomic<bool> is_cancelled_{false};
  std::mutex parts_mutex_;  // keeps the parts from being dropped under `order_before`
  std::unique_ptr<Parts> parts_;
};

}  // namespace mfy
