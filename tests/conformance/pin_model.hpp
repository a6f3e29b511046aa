// Random pins, drops and copies, checked against a plain list of registrations and plain copies of the bytes.
#pragma once

#include <map>
#include <random>

#include "support/fixtures.hpp"

class PinModel {
 public:
  struct Entry {
    std::size_t end = 0;
    std::size_t users = 0;
  };
  using Entries = std::map<std::size_t, Entry>;  // by offset
  /// Compares what the driver or the system has locked in the memory with what it should have.
  using DriverCheck = std::function<void(Byte* memory, const Entries&)>;
  static constexpr std::size_t size = 12 * page;

  PinModel(const mf::Stream& stream, std::uint64_t seed) : device_(stream.device()), stream_(stream), random_(seed) {
    randomise(memory_.span(), seed);
    host_.assign(memory_.data(), memory_.data() + size);
    stream_.fill(buffer_, 0);
  }

  void run(int steps, const DriverCheck& check_driver) {
    for (int step = 0; (step < steps || !pins_.empty()) && !testing::Test::HasFailure(); ++step) {
      const std::size_t action = step < steps ? below(8) : 2;
      if (action < 2 && pins_.size() < 8) {
        pin();
      } else if (action < 4 && !pins_.empty()) {
        drop();
      } else {
        copy();
        continue;
      }
      check_registry();
      check_driver(memory_.data(), entries_);
      if (below(4) == 0) check_bytes();
      EXPECT_FALSE(testing::Test::HasFailure()) << "at step " << step;
    }
    check_bytes();
  }

 private:
  struct Pin {
    std::size_t begin, end;
    mf::Buffer<Byte> buffer;
    bool has_owner;
  };

  std::size_t below(std::size_t limit) { return random_() % limit; }

  /// Edges fall on and beside page boundaries, and so on each other, as often as anywhere else.
  std::pair<std::size_t, std::size_t> pick_range() {
    const std::size_t begin = below(2) == 0 ? below(size) : below(size / page) * page + below(2);
    const std::size_t end = below(2) == 0 ? begin + 1 + below(page) : (begin / page + 1 + below(4)) * page - below(2);
    return {begin, std::clamp(end, begin + 1, size)};
  }

  void pin() {
    const auto [begin, end] = pick_range();
    const auto owner = below(3) == 0 ? std::make_shared<int>() : nullptr;
    pins_.push_back({begin, end, device_.pin(memory_.span(begin, end - begin), owner), owner != nullptr});
    for (std::size_t at = begin; at < end;) {
      auto entry = std::ranges::find_if(entries_, [=](const auto& each) { return each.second.end > at; });
      if (entry == entries_.end() || entry->first > at) {
        entry = entries_.emplace(at, Entry{entry == entries_.end() ? end : std::min(end, entry->first)}).first;
      }
      ++entry->second.users;
      at = entry->second.end;
    }
  }

  void drop() {
    std::swap(pins_[below(pins_.size())], pins_.back());
    Pin& gone = pins_.back();
    for (auto& [begin, entry] : entries_) entry.users -= begin < gone.end && gone.begin < entry.end ? 1 : 0;
    std::erase_if(entries_, [](const auto& each) { return each.second.users == 0; });
    gone.buffer = {};
    if (gone.has_owner) stream_.sync();
    pins_.pop_back();
  }

  void copy() {
    const bool up = below(2) == 0;
    const auto move = [&](const auto& host, std::size_t begin) {
      const std::size_t at = below(size - host.size() + 1);
      const auto part = buffer_.slice(at, host.size());
      up ? stream_.copy(host, part) : stream_.copy(part, host);
      std::memcpy(up ? &on_device_[at] : &host_[begin], up ? &host_[begin] : &on_device_[at], host.size());
    };
    if (!pins_.empty() && below(2) == 0) {
      const Pin& through = pins_[below(pins_.size())];
      const std::size_t skipped = below(through.buffer.size());
      return move(through.buffer.drop_front(skipped), through.begin + skipped);
    }
    const auto [begin, end] = pick_range();
    move(memory_.span(begin, end - begin), begin);
  }

  void check_registry() const {
    std::size_t bytes = 0;
    std::size_t previous_end = 0;
    for (const auto& [begin, entry] : entries_) {
      for (const std::size_t at : {begin, entry.end - 1}) {
        const mf::PinInfo found = device_.find_pinned(memory_.data() + at).value_or(mf::PinInfo{});
        EXPECT_EQ(found.base, memory_.data() + begin);
        EXPECT_EQ(found.size, entry.end - begin);
        EXPECT_EQ(found.users, entry.users);
        EXPECT_TRUE(found.locked && !found.foreign);
      }
      EXPECT_FALSE(previous_end < begin && (is_found(previous_end) || is_found(begin - 1)));
      bytes += entry.end - begin;
      previous_end = entry.end;
    }
    EXPECT_FALSE(previous_end < size && is_found(previous_end));
    EXPECT_EQ(device_.stats().pinned.live, bytes);
  }
  bool is_found(std::size_t offset) const { return device_.find_pinned(memory_.data() + offset).has_value(); }

  /// Then starts from new bytes, as copies make the two sides more and more alike.
  void check_bytes() {
    EXPECT_TRUE(same_bytes(download(stream_, buffer_), on_device_));
    EXPECT_TRUE(same_bytes(memory_.span(), host_));
    randomise(host_, random_());
    std::memcpy(memory_.data(), host_.data(), size);
  }

  mf::Device device_;
  mf::Stream stream_;
  std::mt19937_64 random_;
  MappedPages memory_{size};
  mf::Buffer<Byte> buffer_ = device_.allocate<Byte>(size);
  Bytes host_;
  Bytes on_device_ = Bytes(size);
  Entries entries_;
  std::vector<Pin> pins_;
};
