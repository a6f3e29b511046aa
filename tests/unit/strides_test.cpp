// The CPU's strided loops and the search for overlaps, against counting every byte.
#include <random>
#include <set>

#include "base/cpu/cpu_copy.hpp"
#include "base/cpu/cpu_scatter.hpp"
#include "support/bytes.hpp"
#include "transfer/plan/boxes.hpp"
#include "transfer/plan/overlap.hpp"

namespace {

using mfy::Size;
using mfy::Strides;

std::multiset<Size> bytes_of(const Strides& strides, mfy::Role role) {
  std::multiset<Size> all;
  for (Size run = 0; run < strides.runs(); ++run) {
    for (Size at = 0; at < strides.run; ++at) all.insert(strides.offset_at(run)[role] + at);
  }
  return all;
}

void check_loops(const Strides& strides) {
  const Bytes from = random_bytes(strides.reach(mfy::source).end);
  const Bytes before = random_bytes(strides.reach(mfy::destination).end + 64, 2);
  Bytes expected = before;
  for (Size run = 0, runs = strides.runs(); run < runs; ++run) {
    const std::array offset = strides.offset_at(run);
    std::memcpy(&expected[offset[1]], &from[offset[0]], strides.run);
  }
  for (const mfy::PlaneLoop& loop : mfy::plane_loops()) {
    Bytes to = before;
    mfy::cpu_copy(reinterpret_cast<std::byte*>(to.data()), reinterpret_cast<const std::byte*>(from.data()), strides,
                  loop);
    ASSERT_TRUE(same_bytes(to, expected)) << loop.name << ", runs of " << strides.run;
  }
}

Strides transposition(std::int64_t run, std::int64_t rows, std::int64_t columns, std::int64_t gap = 0) {
  return {Size(run), {}, {{Size(rows), {run, (columns + gap) * run}}, {Size(columns), {(rows + gap) * run, run}}}};
}

}  // namespace

TEST(StridedLoops, EveryInstructionSetCopiesEveryShape) {
  for (const std::int64_t run : {1, 2, 3, 4, 7, 8, 12, 16, 31, 64, 65}) {
    for (const std::int64_t few : {2, 3, 4, 5, 37}) {
      check_loops(transposition(run, few, 203));
      check_loops(transposition(run, 203, few));
      check_loops(transposition(run, few, 64, 1));
    }
    check_loops({Size(run), {Size(299 * run), 0}, {{300, {-run, run}}}});
  }
}

TEST(StridedLoops, TransposesBeyondTheCacheAreExactAtAnyAlignment) {
  const Size usual = mfy::streaming_from.exchange(0);
  for (const std::int64_t run : {1, 2, 4, 8}) {
    for (const Size offset : {0U, 8U, 33U}) {
      Strides strides = transposition(run, 133, 300, 20);
      strides.offset = {offset, offset};
      check_loops(strides);
      // Upside down, and then from right to left as well.
      for (const mfy::Role role : {mfy::destination, mfy::source}) {
        Strides::Axis& axis = strides.axes[role == mfy::destination ? 0 : 1];
        strides.offset[role] += (axis.count - 1) * Size(axis.stride[role]);
        axis.stride[role] = -axis.stride[role];
        check_loops(strides);
      }
    }
  }
  mfy::streaming_from = usual;
  Strides strides = transposition(8, 1301, 1280);
  strides.offset = {8, 8};
  check_loops(strides);
}

TEST(Overlaps, AreFoundExactly) {
  std::mt19937 random(5);
  std::array<int, 4> seen{};
  for (int round = 0; round < 4000; ++round) {
    Strides strides{
        1 + random() % 3, {500 + random() % 30, 500 + random() % 30}, std::vector<Strides::Axis>(random() % 4)};
    const auto stride = [&] { return static_cast<std::int64_t>(random() % 61) - 30; };
    for (Strides::Axis& axis : strides.axes) axis = {1 + random() % 4, {stride(), stride()}};
    const auto read = bytes_of(strides, mfy::source);
    const auto written = bytes_of(strides, mfy::destination);
    const bool repeats = std::ranges::adjacent_find(written) != written.end();
    const bool meets = std::ranges::any_of(written, [&](Size at) { return read.contains(at + 5); });
    ASSERT_EQ(mfy::self_overlap(strides).has_value(), repeats) << round;
    ASSERT_EQ(mfy::sides_overlap(strides, 5), meets) << round;
    ASSERT_EQ(bytes_of(strides.ordered_by(mfy::source), mfy::destination), written) << round;
    ++seen.at((repeats ? 2U : 0U) + (meets ? 1U : 0U));
  }
  EXPECT_GT(std::ranges::min(seen), 100);
}

TEST(Overlaps, HalosOfALargeGridAreToldApartWithoutRunningOutOfSteps) {
  constexpr std::int64_t row = 8 * 2000;
  const Strides faces{8, {8, row - 8}, {{2000, {2000 * row, 2000 * row}}, {2000, {row, row}}}};
  EXPECT_FALSE(mfy::sides_overlap(faces, 0));
  EXPECT_TRUE(mfy::sides_overlap(faces, 16));
}

TEST(Boxes, TakeTheLongestAxesThatADriverAccepts) {
  const mfy::Boxes volume = mfy::boxes_of({16, {}, {{2, {-9000, 9000}}, {5, {800, 160}}, {10, {40, 16 + 4}}}});
  EXPECT_TRUE(volume.box.width == 16 && volume.box.height == 10 && volume.box.depth == 1 && volume.outer.runs() == 10);
  const mfy::Boxes whole = mfy::boxes_of({16, {}, {{5, {800, 240}}, {10, {40, 20}}}});
  EXPECT_TRUE(whole.box.depth == 5 && whole.box.slice_pitch[0] == 800 && whole.outer.runs() == 1);
}
