// Free blocks sorted into size classes, with constant-time search: the index of a two-level segregated fit allocator.
#pragma once

#include <array>
#include <bit>

#include "base/checked.hpp"

namespace mfy {

/// A list through the members `next` and `link`, which is the pointer that points at the node. Newest first.
template <class Node>
struct NodeList {
  Node* head = nullptr;

  void push(Node& node) {
    node.next = head;
    next_or_self(node).link = &node.next;
    node.link = &head;
    head = &node;
  }
  static void remove(Node& node) {
    *node.link = node.next;
    next_or_self(node).link = node.link;
  }

 private:
  /// Without a branch: whether a node is the last is as good as random.
  static Node& next_or_self(Node& node) {
    const std::array<Node*, 2> either{&node, node.next};
    return *either[node.next != nullptr];
  }
};

/// Sizes are counted in units of 256 bytes, and each power of two is divided into 32 classes.
struct SizeClass {
  static constexpr unsigned unit_bits = 8;
  static constexpr unsigned step_bits = 5;
  static constexpr unsigned steps = 1U << step_bits;
  static constexpr unsigned groups = 40;  // up to 4 PiB
  static constexpr unsigned count = groups * steps;

  /// The class that a free block of this size is kept in.
  static constexpr unsigned of(Size bytes) {
    const Size units = bytes >> unit_bits;
    const auto shift = static_cast<unsigned>(std::bit_width(units | steps)) - step_bits - 1;
    return shift * steps + static_cast<unsigned>(units >> shift);
  }
};

/// Nodes have the members `extent` (their size), `bin`, `link` and `next`.
template <class Node>
class SizeBins {
 public:
  void insert(Node& node) {
    const unsigned bin = SizeClass::of(node.extent);
    node.bin = static_cast<std::uint16_t>(bin);
    bins_[bin].push(node);
    filled_[bin / 64] |= Size{1} << (bin % 64);
    filled_words_ |= Size{1} << (bin / 64);
  }

  void remove(Node& node) {
    const unsigned bin = node.bin;
    bins_[bin].remove(node);
    // Without branches: whether a bin empties is as good as random.
    filled_[bin / 64] &= ~(Size{bins_[bin].head == nullptr} << (bin % 64));
    filled_words_ &= ~(Size{filled_[bin / 64] == 0} << (bin / 64));
  }

  /// A block of at least `bytes` from the lowest class that surely has one, in constant time.
  Node* find(Size bytes) const {
    const unsigned own = SizeClass::of(bytes);
    if (Node* node = bins_[own].head; node && node->extent >= bytes) return node;
    const unsigned bin = first_filled(own + 1);
    return bin == SizeClass::count ? nullptr : bins_[bin].head;
  }

  /// The first block that `accept` takes, in order of class, among those of `least` to `most` bytes.
  template <class Accept>
  Node* search(Size least, Size most, Accept&& accept) const {
    const unsigned last = most == unlimited ? SizeClass::count - 1 : SizeClass::of(most);
    for (unsigned bin = first_filled(SizeClass::of(least)); bin <= last; bin = first_filled(bin + 1)) {
      for (Node* node = bins_[bin].head; node; node = node->next) {
        if (node->extent >= least && node->extent <= most && accept(*node)) return node;
      }
    }
    return nullptr;
  }

 private:
  /// The first class from `bin` on that has a block, or SizeClass::count.
  unsigned first_filled(unsigned bin) const {
    unsigned word = bin / 64;
    Size bits = filled_[word] & (~Size{0} << (bin % 64));
    if (bits == 0) {
      const Size later = filled_words_ & (~Size{1} << word);
      if (later == 0) return SizeClass::count;
      word = static_cast<unsigned>(std::countr_zero(later));
      bits = filled_[word];
    }
    return word * 64 + static_cast<unsigned>(std::countr_zero(bits));
  }

  Size filled_words_ = 0;
  std::array<Size, SizeClass::count / 64 + 1> filled_{};
  std::array<NodeList<Node>, SizeClass::count> bins_{};
};

}  // namespace mfy
