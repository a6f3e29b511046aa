#include "conformance/pin_model.hpp"

#include "conformance/pin_system.hpp"

namespace {

using PinsAtRandom = EveryDevice;

TEST_F(PinsAtRandom, AgreeWithAModelAndLockExactlyThePagesUnderThem) {
  const auto check_pages = [this](Byte* memory, const PinModel::Entries& entries) {
    for (std::size_t at = 0; at < PinModel::size; at += page) {
      const auto touches = [at](const auto& entry) { return entry.first < at + page && at < entry.second.end; };
      EXPECT_EQ(is_mlocked(memory + at), uses_mlock(info) && std::ranges::any_of(entries, touches)) << "offset " << at;
    }
  };
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    SCOPED_TRACE(seed);
    PinModel(stream, seed).run(400, check_pages);
  }
}

}  // namespace
