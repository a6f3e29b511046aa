#include "formats/tensor_iterator.hpp"

#include "base/interrupt.hpp"

namespace mfy {
namespace {

// A group is handed out only when all of it has come, so a window has several. Those under way share the threads, so
// the first ones are small.
constexpr Size groups_in_window = 4;
constexpr Size first_group = 16 * mib;

}  // namespace

TensorIterator::TensorIterator(Stream& stream, TensorFile& file, std::vector<LoadRequest> requests, Size window_bytes,
                               const FileOptions& options)
    : stream_(stream),
      file_(file),
      window_bytes_(window_bytes),
      options_(options),
      requests_(std::move(requests)),
      bytes_(bytes_to_allocate(stream, file, requests_, options)),
      reserved_before_(stream.device().allocator().budget(options.memory)->reserved) {
  if (window_bytes == 0) fail(Code::invalid_argument, "the window has no bytes");
  if (options.memory == Memory::borrowed) fail(Code::invalid_argument, "borrowed memory cannot be allocated");
  read_ahead();
}

/// The pool keeps what is dropped, and can reuse it only for tensors of about the same size. The rest must not add up.
void TensorIterator::make_room(Size end) {
  Size fresh = 0;
  for (Size i = started_; i < end; ++i) fresh += sizes_seen_.contains(bytes_[i]) ? 0 : bytes_[i];
  sizes_seen_.insert(bytes_.data() + started_, bytes_.data() + end);
  const Size most = checked_add(reserved_before_, window_bytes_).value_or(unlimited);
  ignore_errors([&] { device().allocator().trim_to(options_.memory, most - std::min(most, fresh)); });
}

void TensorIterator::read_ahead() {
  while (started_ < requests_.size()) {
    const Size group_bytes = std::min(window_bytes_ / groups_in_window, std::max(first_group, started_bytes_));
    const bool is_needed = groups_.empty();
    const Size room = window_bytes_ - std::min(window_bytes_, in_window_);
    Size end = started_ + 1;
    Size bytes = bytes_[started_];
    for (; end < requests_.size() && bytes + bytes_[end] <= group_bytes; ++end) {
      if (is_needed && bytes + bytes_[end] > room) break;
      bytes += bytes_[end];
    }
    if (!is_needed && bytes > room) return;
    // A failure to read ahead, as for want of memory, comes again when it is that tensor's turn.
    const auto start = [&] {
      make_room(end);
      std::vector group(&requests_[started_], &requests_[end - 1] + 1);
      Group& added = groups_.emplace_back(Group{end, {}});
      const auto failure = failure_of([&] { added.request = start_load(*stream_, *file_, group, options_); });
      failure ? groups_.pop_back() : static_cast<void>(std::ranges::move(group, &requests_[started_]));
      if (!failure) make_room(started_);
      return failure;
    };
    std::optional<Failure> failure = start();
    if (failure && is_needed && failure->is_shortage()) {
      end = started_ + 1;
      bytes = bytes_[started_];
      failure = start();
    }
    if (failure && is_needed) throw Failure(*failure);
    if (failure) return;
    started_ = end;
    started_bytes_ += bytes;
    in_window_ += bytes;
  }
}

Ref<Tensor> TensorIterator::next() {
  if (failure_) throw Failure(*failure_);
  if (handed_ == requests_.size()) return {};
  if (groups_.empty() || has_finished_group_) read_ahead();
  Request& request = *groups_.front().request;
  request.finishes_by(no_deadline);
  if (const std::optional<Failure> failure = failure_of([&] { request.outcome(); })) {
    failure_ = failure;
    stop();
    throw Failure(*failure);
  }
  if (handed_ != 0) in_window_ -= bytes_[handed_ - 1];
  has_finished_group_ = ++handed_ == groups_.front().end;
  if (has_finished_group_) groups_.pop_front();
  return std::move(requests_[handed_ - 1].tensor);
}

void TensorIterator::stop() noexcept {
  const Uninterruptible scope;
  for (const Group& group : groups_) group.request->cancel();
  for (const Group& group : groups_) ignore_errors([&] { group.request->wait(); });
  groups_.clear();
  requests_.clear();
}

}  // namespace mfy
