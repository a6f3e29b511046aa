// An ordered index of disjoint address ranges.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/checked.hpp"

namespace mfy {

/// Lists objects with a `range` member, without owning them. Two levels of sorted arrays: a search reads a few cache
/// lines and takes no unpredictable branch, where a tree pays for both at every level.
template <class T>
class RangeIndex {
 public:
  /// The entry that holds `address`, else the first one after it, else null.
  T* at_or_after(Size address) const {
    if (leaves_.empty()) return nullptr;
    const auto [leaf, slot] = locate(address);
    const Leaf& entries = *leaves_[leaf];
    if (address < entries.items[slot]->range.end) return entries.items[slot];
    if (slot + 1 < entries.count) return entries.items[slot + 1];
    return leaf + 1 < leaves_.size() ? leaves_[leaf + 1]->items[0] : nullptr;
  }

  T* at(Size address) const {
    T* const entry = at_or_after(address);
    return entry && entry->range.begin <= address ? entry : nullptr;
  }

  /// Changes nothing if it throws.
  void insert(T& entry) {
    const Size begin = entry.range.begin;
    if (leaves_.empty()) {
      add_leaf(0, begin).insert(0, entry);
      return;
    }
    if (const Size leaf = locate(begin).leaf; leaves_[leaf]->count == leaf_capacity) split(leaf);
    const auto [leaf, slot] = locate(begin);
    Leaf& entries = *leaves_[leaf];
    entries.insert(entries.begins[slot] < begin ? slot + 1 : slot, entry);
    firsts_[leaf] = entries.begins[0];
  }

  void erase(const T& entry) noexcept {
    const auto [leaf, slot] = locate(entry.range.begin);
    Leaf& entries = *leaves_[leaf];
    entries.erase(slot);
    firsts_[leaf] = entries.begins[0];
    if (entries.count != 0) return;
    firsts_.erase(firsts_.begin() + static_cast<std::ptrdiff_t>(leaf));
    leaves_.erase(leaves_.begin() + static_cast<std::ptrdiff_t>(leaf));
  }

 private:
  static constexpr Size leaf_capacity = 32;

  struct alignas(64) Leaf {
    Size count = 0;
    std::array<Size, leaf_capacity> begins{};
    std::array<T*, leaf_capacity> items{};

    void insert(Size slot, T& entry) {
      std::copy_backward(begins.data() + slot, begins.data() + count, begins.data() + count + 1);
      std::copy_backward(items.data() + slot, items.data() + count, items.data() + count + 1);
      begins[slot] = entry.range.begin;
      items[slot] = &entry;
      ++count;
    }
    void erase(Size slot) {
      std::copy(begins.data() + slot + 1, begins.data() + count, begins.data() + slot);
      std::copy(items.data() + slot + 1, items.data() + count, items.data() + slot);
      --count;
    }
  };

  struct Position {
    Size leaf;
    Size slot;
  };

  /// The last key that is not above `address`, or the first of all.
  static Size floor_of(const Size* keys, Size count, Size address) {
    Size low = 0;
    while (count > 1) {
      const Size half = count / 2;
      low += keys[low + half] <= address ? half : 0;
      count -= half;
    }
    return low;
  }

  Position locate(Size address) const {
    const Size leaf = floor_of(firsts_.data(), firsts_.size(), address);
    // All its lines at once, rather than one cache miss after another.
    for (Size at = 64; at < sizeof(Leaf); at += 64)
      __builtin_prefetch(pointer_at(address_of(leaves_[leaf].get()) + at));
    return {leaf, floor_of(leaves_[leaf]->begins.data(), leaves_[leaf]->count, address)};
  }

  Leaf& add_leaf(Size position, Size first) {
    auto leaf = std::make_unique<Leaf>();
    if (firsts_.size() == firsts_.capacity()) firsts_.reserve(2 * firsts_.size() + 1);
    const auto offset = static_cast<std::ptrdiff_t>(position);
    Leaf& added = **leaves_.insert(leaves_.begin() + offset, std::move(leaf));
    firsts_.insert(firsts_.begin() + offset, first);
    return added;
  }

  void split(Size leaf) {
    constexpr Size half = leaf_capacity / 2;
    Leaf& lower = *leaves_[leaf];
    Leaf& upper = add_leaf(leaf + 1, lower.begins[half]);
    std::copy_n(lower.begins.data() + half, half, upper.begins.data());
    std::copy_n(lower.items.data() + half, half, upper.items.data());
    lower.count = upper.count = half;
  }

  std::vector<Size> firsts_;  // where each leaf's first entry begins
  std::vector<std::unique_ptr<Leaf>> leaves_;
};

}  // namespace mfy
