// What solvers copy: counts of elements, faces of grids, and the arrays of an mdspan.
#include <memferry/interop/mdspan.hpp>

#include "support/fixtures.hpp"

#if __has_include(<cuda/std/mdspan>)
#include <cuda/std/mdspan>
#endif

namespace {

class Solvers : public EveryDevice {
 protected:
  /// Two rows of three, which count from 0.
  mf::Tensor grid() {
    const auto cells = device.allocate<int>(6);
    stream.copy(std::vector{0, 1, 2, 3, 4, 5}, cells);
    return {cells, mf::Layout::dense(mf::dtype::int32, {2, 3})};
  }
};

}  // namespace

TEST_F(Solvers, ACountIsCheckedAgainstBothSides) {
  const auto four = device.allocate<int>(4);
  const auto three = device.allocate<int>(3);
  std::vector host{1, 2, 3, 4, 5};
  stream.fill(three, 0);
  EXPECT_EQ(stream.copy(host, four, 2).bytes, 8U);
  stream.copy(four, three, std::size_t{1});
  stream.copy(three, std::span(host).subspan(2), 2);
  EXPECT_EQ(host, (std::vector{1, 2, 1, 0, 5}));
  EXPECT_FAILS(out_of_range, stream.copy(host, four, 5), "the destination has 4");
  EXPECT_FAILS(out_of_range, stream.copy(three, four, 4), "the source has 3");
  EXPECT_FAILS(out_of_range, stream.copy(three, host, -1), "-1");
}

TEST_F(Solvers, AFaceIsCopiedToAndFromABuffer) {
  const mf::Tensor cells = grid();
  const auto face = device.allocate<int>(2);
  stream.copy(cells.select(1, 2), face);
  stream.start_copy(face, cells.select(1, 0)).wait();
  std::vector<int> all(6);
  stream.copy(cells, all);
  EXPECT_EQ(all, (std::vector{2, 1, 2, 5, 4, 5}));
  EXPECT_FAILS(size_mismatch, stream.copy(cells.select(0, 0), face));
}

#if __has_include(<cuda/std/mdspan>)
namespace md = cuda::std;

TEST_F(Solvers, AnMdspanIsOneSideOfACopy) {
  std::array<int, 6> memory{};
  const md::mdspan<int, md::dextents<int, 2>, md::layout_left> columns(memory.data(), 2, 3);
  stream.copy(grid(), mf::host_tensor(columns));
  EXPECT_EQ(memory, (std::array{0, 3, 1, 4, 2, 5}));
}

TEST_F(Solvers, AMappingIsAnMdspanOfAnyLayoutThatFits) {
  const mf::Tensor cells = grid();
  {
    const auto mapped = stream.map<int>(cells);
    EXPECT_EQ((mf::mdspan_of<md::mdspan<int, md::extents<int, 2, 3>>>(mapped)(1, 2)), 5);
    EXPECT_FAILS(size_mismatch, (mf::mdspan_of<md::mdspan<int, md::extents<int, 3, 2>>>(mapped)), "shape");
    EXPECT_FAILS(invalid_argument, (mf::mdspan_of<md::mdspan<int, md::dextents<int, 2>, md::layout_left>>(mapped)),
                 "strides");
  }
  const auto column = stream.map_read<int>(cells.select(1, 1));
  EXPECT_EQ((mf::mdspan_of<md::mdspan<const int, md::dextents<int, 1>, md::layout_stride>>(column)(1)), 4);
}
#endif
