// Loads a file's tensors one after another, reading ahead within a window of memory.
#pragma once

#include <deque>
#include <set>

#include "formats/load.hpp"

namespace mfy {

/// For one thread at a time. The window counts what has been read ahead, and the tensor that was handed out last.
class TensorIterator : public Counted<TensorIterator> {
 public:
  /// Checks every request, and starts on the first.
  TensorIterator(Stream& stream, TensorFile& file, std::vector<LoadRequest> requests, Size window_bytes,
                 const FileOptions& options);
  TensorIterator(const TensorIterator&) = delete;
  TensorIterator& operator=(const TensorIterator&) = delete;
  ~TensorIterator() { stop(); }

  Device& device() const { return stream_->device(); }
  /// Waits for the tensor of the next request. Null after the last. A failure of a load is final, and is repeated.
  Ref<Tensor> next();

 private:
  /// Neighbours that are loaded together.
  struct Group {
    Size end;
    Ref<Request> request;
  };

  void read_ahead();
  void make_room(Size end);
  void stop() noexcept;

  const Ref<Stream> stream_;
  const Ref<TensorFile> file_;
  const Size window_bytes_;
  const FileOptions options_;
  std::vector<LoadRequest> requests_;
  const std::vector<Size> bytes_;
  const Size reserved_before_;
  std::set<Size> sizes_seen_;
  std::deque<Group> groups_;
  Size handed_ = 0;
  Size started_ = 0;
  Size started_bytes_ = 0;
  Size in_window_ = 0;
  bool has_finished_group_ = false;  // before that, there is no use in looking for room
  std::optional<Failure> failure_;
};

}  // namespace mfy
