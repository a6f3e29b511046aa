// Tells whether every message that the ranks have started has its other end. Each send adds a hash of its envelope and
// each receive takes it away, so the balances of all ranks then cancel.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace mfy {

class Balance {
 public:
  void add_send(int from, int to, int tag) { value_ += hash(from, to, tag); }
  void add_receive(int from, int to, int tag) { value_ -= hash(from, to, tag); }

  /// Small enough that the sum of all ranks' cannot overflow.
  std::int64_t value() const { return value_; }
  static bool cancels(std::int64_t sum) { return static_cast<std::uint32_t>(sum) == 0; }

 private:
  /// Odd, so that no number of like messages cancels by itself. Not linear, so that unlike ones do only by chance.
  static std::uint32_t hash(int from, int to, int tag) {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    std::uint64_t mixed = 1;
    for (const int part : {from, to, tag, 0}) {
      mixed = (mixed + static_cast<std::uint32_t>(part)) * golden_ratio;
      mixed ^= mixed >> 32;
    }
    return static_cast<std::uint32_t>(mixed) | 1;
  }

  std::uint32_t value_ = 0;
};

}  // namespace mfy
