#include "transfer/ring.hpp"

namespace mfy {
namespace {

// A step costs a few driver calls, about as long as copying a tenth of this.
constexpr Size smallest_step = 256 * kib;
constexpr Size largest_pageable_room = mib;

}  // namespace

Room::Room(Timeline& timeline, Staging::Lease lease, Size bytes)
    : timeline_(timeline),
      lease_(std::move(lease)),
      size_(is_slot() ? lease_.size() : std::min(bytes, largest_pageable_room)) {
  if (!is_slot()) pages_ = std::make_unique<Pages>(size_);
}

Room::~Room() {
  if (!pages_) return;
  timeline_.wait_ignoring_errors(tick_);
  // A stream that has failed may still touch them.
  if (!timeline_.reached(tick_)) static_cast<void>(pages_.release());  // NOLINT(bugprone-unused-return-value)
}

Size Ring::step_for(Size bytes) {
  return std::max(round_up(bytes / Staging::slots_in_ring, least_room), smallest_step);
}

Room Ring::take(Size bytes) {
  // Without an event here, waiting for that room would wait for those after it too.
  if (!arriving_.empty()) timeline_.peek(arriving_.back().first->tick());
  for (;; consume_oldest()) {
    Staging::Lease lease = staging_.acquire(timeline_, bytes, arriving_.empty());
    if (lease || arriving_.empty()) return {timeline_, std::move(lease), bytes};
  }
}

void Ring::when_written(Room room, std::function<void(std::byte*)> consume) {
  arriving_.emplace_back(std::make_unique<Room>(std::move(room)), std::move(consume));
}

void Ring::consume_oldest() {
  const auto [room, consume] = std::move(arriving_.front());
  arriving_.erase(arriving_.begin());
  timeline_.wait(room->tick());
  timeline_.check();
  consume(room->data());
}

void Ring::finish() {
  while (!arriving_.empty()) consume_oldest();
}

}  // namespace mfy
