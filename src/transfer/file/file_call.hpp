// What reading and writing files share: the options, the account of one call's progress, and who carries the call out.
#pragma once

#include "base/os/file_writer.hpp"
#include "tensor/dtype.hpp"
#include "transfer/file/cache_choice.hpp"
#include "transfer/scheduler/background_job.hpp"

namespace mfy {

struct FileOptions {
  bool (*report)(void* data, Size done, Size total) = nullptr;  // false cancels
  void* report_data = nullptr;
  Route forced = Route::none;
  Memory memory = Memory::device;
  CacheUse cache = CacheUse::automatic;
  bool convert = false;          // a load may, to the type of the tensor that it is given
  std::optional<DType> dtype{};  // of the tensors that a load makes of floats
  bool durable = true;
  std::optional<Size> in_place_at{};
  std::optional<Size> max_shard_bytes{};
  std::optional<Size> snapshot_bytes{};
  bool waits_for_snapshot = true;

  WriteMode write_mode(Size bytes) const;
};

/// Which way a file's bytes take to or from a slice that is not empty. Fails if a forced route cannot run.
FileMethod file_method(Stream& stream, const Slice& slice, Route forced, bool may_map = false);
/// Fails if the options force a route, as a tensor whose layout is not its file's has only one.
void check_no_route_forced(const FileOptions& options);

/// The bytes of one call by their routes.
class FileTally {
 public:
  void add(Route route, Size bytes) { carried_[static_cast<Size>(route)] += bytes; }
  Transfer result(Route forced) const;

 private:
  std::array<Size, route_count> carried_{};
};

/// Slices that are read from a file, or written to one, by one route and on one device.
struct FileRun {
  std::string_view path;
  Route route = Route::none;
  std::vector<MemoryAccess> touches;  // not empty
  Size bytes = 0;
  std::vector<std::unique_ptr<ListRuns>> runs{};  // which touches point to

  /// A tensor whose layout or type is not the file's. `touched` has its bytes on the side of that Role.
  void add_rearranged(const Slice& tensor, Role role, const Strides& touched, Size file_bytes);

  bool is_read() const { return touches.front().writes; }
  void note_writes() const {
    for (const MemoryAccess& touch : touches) {
      if (touch.writes) note_write(touch.slice);
    }
  }
  Operation operation(Timing timing) const {
    return {is_read() ? "file read" : "file write", Operation::Kind::transfer, timing, touches, path};
  }
};

/// One call on files. Loads and saves tell it their work in order, and it does that at once or in the background.
class FileCall {
 public:
  FileCall(const FileCall&) = delete;
  FileCall& operator=(const FileCall&) = delete;
  virtual ~FileCall() = default;

  Stream& stream() const { return stream_; }
  const FileOptions& options() const { return options_; }

  /// Calls `work(stream)`, with a stream that reaches the run's slices. What it drives comes after the work so far on
  /// the call's stream, under the eyes of the observers.
  virtual void move(FileRun run, const std::function<void(Stream&)>& work) = 0;
  virtual void drive(std::unique_ptr<SpanSource> spans) = 0;
  /// Calls `step` once all before it has ended well, unless the call has been cancelled by then. What comes after it
  /// need not wait.
  virtual void then(std::function<void()> step) = 0;
  /// Whether `drive` has finished when it returns.
  virtual bool blocks() const = 0;

  /// Keeps what its spans and steps point to, and returns where that is.
  template <class Thing>
  Thing& keep(const std::shared_ptr<Thing>& thing) {
    kept_.push_back(thing);
    return *thing;
  }

 protected:
  FileCall(Stream& stream, const FileOptions& options) : stream_(stream), options_(options) {}

  Stream& stream_;
  const FileOptions options_;
  FileTally tally_;
  std::vector<std::shared_ptr<const void>> kept_;
};

class BlockingFileCall final : public FileCall {
 public:
  /// Makes the first report. `what` is "reading 'name'" or the like.
  BlockingFileCall(Stream& stream, const FileOptions& options, Size total, std::string what);

  void move(FileRun run, const std::function<void(Stream&)>& work) override;
  /// Reports when that is due. Fails with cancelled.
  void drive(std::unique_ptr<SpanSource> spans) override;
  void then(std::function<void()> step) override;
  bool blocks() const override { return true; }
  /// Counts the call in the stream's statistics.
  Transfer finish() const;

 private:
  void report(Size done);

  std::string what_;
  Size total_;
  Size done_ = 0;
  Size reported_ = 0;
};

/// One that starts a Request.
class BackgroundFileCall final : public FileCall {
 public:
  /// Fails if the options have a function to report to, which would have no thread of the user's to run on.
  BackgroundFileCall(Stream& stream, const FileOptions& options, BackgroundJob::Kind kind, std::string what);

  void move(FileRun run, const std::function<void(Stream&)>& work) override;
  void drive(std::unique_ptr<SpanSource> spans) override { job_->add(std::move(spans)); }
  void then(std::function<void()> step) override { drive(std::make_unique<OneStep>(Step::in_turn(std::move(step)))); }
  bool blocks() const override { return false; }

  const std::shared_ptr<BackgroundJob>& job() const { return job_; }
  /// `more_bytes` are those that it drives outside any `move`.
  Ref<Request> start(Size more_bytes = 0);

 private:
  std::shared_ptr<BackgroundJob> job_;
  std::vector<FileRun> runs_;
};

/// Calls `visit(run)` for each longest run of neighbours that have the same `key(item)`.
template <class Item, class Key, class Visit>
void for_each_run(std::span<const Item> items, Key&& key, Visit&& visit) {
  while (!items.empty()) {
    const auto first = key(items.front());
    Size count = 1;
    while (count < items.size() && key(items[count]) == first) ++count;
    visit(items.first(count));
    items = items.subspan(count);
  }
}

}  // namespace mfy
