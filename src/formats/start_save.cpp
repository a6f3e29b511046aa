// A save in the background. Its first job reads the tensors: into a snapshot, and straight into the files as far as
// that has no room. Its second writes the snapshot and commits, after the earlier saves to the same path.
#include "base/interrupt.hpp"
#include "formats/save.hpp"
#include "memory/snapshot_memory.hpp"

namespace mfy {
namespace {

/// A file's parts: first those that are written at once, and then those of the snapshot.
struct Division {
  std::vector<FilePart> written;
  std::vector<FilePart> kept;
  Size kept_bytes = 0;
};

/// Takes from `to_write`, which a tensor that is rearranged may exceed, since it is not cut.
Division divide(const PlannedFile& file, Size& to_write) {
  Division division;
  for (FilePart part : file.parts) {
    const Size now = to_write != 0 && part.rearranged ? part.bytes() : std::min(to_write, part.bytes());
    to_write -= std::min(to_write, now);
    if (now == part.bytes()) {
      division.written.push_back(std::move(part));
      continue;
    }
    if (now != 0) {
      division.written.push_back({part.from.part(0, now)});
      part.from = part.from.part(now, part.from.size - now);
    }
    division.kept_bytes += division.kept.emplace_back(std::move(part)).bytes();
  }
  return division;
}

/// The second job finishes only after the first, and fails if that has.
class SaveRequest final : public Request {
 public:
  Device& device() const override { return first->device(); }
  bool finishes_by(Clock::time_point deadline) override { return second->finishes_by(deadline); }
  bool needs_polling() const override { return false; }

  Transfer outcome() override {
    ignore_errors([this] { first->outcome(); });  // so that it lets go, whatever the second says
    second->outcome();
    return first->outcome();
  }

  void cancel() override {
    second->cancel();
    first->cancel();
  }

  Progress progress() const override {
    const Progress read = first->progress();
    const Progress written = second->progress();
    return {std::min(read.done, read.total - written.total) + written.done, read.total};
  }

  void order_before(Stream& stream) override {
    wait_for_snapshot();
    second->order_before(stream);
  }

  void wait_for_snapshot() override {
    first->finishes_by(no_deadline);
    if (!ignore_errors([this] { first->outcome(); })) wait();
  }

  /// For a call that fails: nothing is left of the save.
  void take_back() noexcept {
    const Uninterruptible scope;
    for (Request* const job : {second.get(), first.get()}) {
      if (job) job->cancel();
    }
    for (Request* const job : {second.get(), first.get()}) {
      if (job) ignore_errors([&] { job->wait(); });
    }
  }

  Ref<Request> first;
  Ref<Request> second;
};

}  // namespace

Ref<Request> Save::start() {
  BackgroundFileCall reading(stream_, options_, BackgroundJob::Kind::file_write, what());
  BackgroundFileCall writing(stream_, options_, BackgroundJob::Kind::file_write, what());
  Size to_write =
      total_ - std::min(total_, options_.snapshot_bytes ? *options_.snapshot_bytes : SnapshotMemory::default_limit());
  std::vector<Division> divisions;
  Size kept_bytes = 0;
  for (const PlannedFile& file : files_) kept_bytes += divisions.emplace_back(divide(file, to_write)).kept_bytes;

  const std::shared_ptr<SaveOutput> kept_output = open_output();
  const auto kept_snapshot = std::make_shared<SnapshotMemory>(kept_bytes);
  for (FileCall* const call : {&reading, &writing}) {
    call->keep(kept_output);
    call->keep(kept_snapshot);
  }
  SaveOutput& output = *kept_output;
  SnapshotMemory& snapshot = *kept_snapshot;

  for (Size i = 0, at = 0; i < files_.size(); at += divisions[i++].kept_bytes) {
    const Division& division = divisions[i];
    const Sink file = output.sink(i);
    write_parts(reading, division.written, file);
    if (division.kept_bytes != 0) {
      write_parts(reading, division.kept, Sink::of(file.path, snapshot.data(), kept_bytes).after(at));
      writing.drive(write_spans(nullptr, {Endpoint::of(Range::of(snapshot.data() + at, division.kept_bytes))},
                                file.after(files_[i].saved.data_bytes - division.kept_bytes)));
    }
    if (i + 1 == files_.size()) writing.then([&snapshot] { snapshot.give_back(); });
    // The caller waits for a shard to reach the disk only while the next is being written anyway.
    const bool has_next_to_write = i + 1 < files_.size() && !divisions[i + 1].written.empty();
    (has_next_to_write ? reading : writing).then([&output, i] { output.finish(i); });
  }
  writing.then([&output] { output.commit(); });
  writing.job()->continue_from(reading.job());
  writing.job()->follow(std::static_pointer_cast<BackgroundJob>(output.order().latest_in_background()));

  auto* const request = new SaveRequest;
  auto handle = Ref<Request>::adopt(request);
  try {
    request->first = reading.start();
    request->second = writing.start(kept_bytes);
    output.order().set_latest_in_background(writing.job());
    if (options_.waits_for_snapshot) request->wait_for_snapshot();
  } catch (...) {
    request->take_back();
    throw;
  }
  return handle;
}

}  // namespace mfy
