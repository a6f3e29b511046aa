#include "support/fixtures.hpp"

namespace {
using StrideList = std::vector<std::int64_t>;
using mf::Layout;
constexpr mf::DType f32 = mf::dtype::float32;
}  // namespace

TEST(Layouts, BuildersGiveStridesOffsetAndStorage) {
  EXPECT_EQ(Layout::dense(f32, {2, 3, 4}).strides(), (StrideList{48, 16, 4}));
  EXPECT_EQ(Layout::dense(f32, {2, 3, 4}, mf::Order::column_major).strides(), (StrideList{4, 8, 24}));
  const Layout padded = Layout::padded(f32, {2, 3}, {{1, 2}, {3, 4}});
  EXPECT_TRUE(padded.strides() == (StrideList{40, 4}) && padded.offset() == 52 && padded.storage_bytes() == 200);
  const Layout frames = Layout::pitched(mf::dtype::uint8, {2, 4, 5, 3}, 17, 1);
  EXPECT_TRUE(frames.strides() == (StrideList{68, 17, 3, 1}) && frames.storage_bytes() == 7 * 17 + 15);
  EXPECT_EQ(Layout::strided(f32, {2, 3}, {-12, 4}).offset(), 12U);
  EXPECT_EQ(Layout::dense(f32, {}).storage_bytes(), 4U);
  EXPECT_EQ(Layout::dense(f32, {3, 0, 2}).storage_bytes(), 0U);
  EXPECT_EQ(Layout::dense(f32, mf::Shape(64, 1)).rank(), 64U);
  EXPECT_EQ(Layout::dense(mf::dtype::float4_e2m1fn, {3, 3}).storage_bytes(), 5U);
}

TEST(Layouts, ViewsComposeAndKeepTheStorage) {
  const Layout whole = Layout::dense(f32, {4, 6});
  const Layout view = whole.slice(1, 5, 3, -2).slice(0, 1, 2).transpose();
  EXPECT_TRUE(view.shape() == (mf::Shape{3, 2}) && view.strides() == (StrideList{-8, 24}) && view.offset() == 44);
  EXPECT_EQ(view.storage_bytes(), 96U);
  EXPECT_TRUE(whole.reverse(0).reverse(0) == whole);
  EXPECT_TRUE(whole.transpose().is_dense(mf::Order::column_major) && !whole.transpose().is_dense());
  EXPECT_EQ(whole.slice(0, 4, 0).reverse(0).size(), 0U);
}

TEST(Layouts, BadOnesNameTheAxis) {
  const Layout whole = Layout::dense(f32, {4, 6});
  EXPECT_FAILS(out_of_range, Layout::dense(f32, mf::Shape(65, 1)), "65", "64");
  EXPECT_FAILS(out_of_range, Layout::dense(f32, {gib, gib, gib}), "axis 1", "too large");
  EXPECT_FAILS(out_of_range, Layout::padded(f32, {1}, {{SIZE_MAX, 1}}), "axis 0");
  EXPECT_FAILS(out_of_range, Layout::strided(f32, {1, 3}, {4, INT64_MIN}), "axis 1");
  EXPECT_FAILS(out_of_range, Layout::strided(f32, {2, 3}, {12, -4}, 4), "axis 1", "before the start");
  EXPECT_FAILS(invalid_argument, Layout::pitched(f32, {4, 6}, 23), "axis 0", "23", "24");
  EXPECT_FAILS(invalid_argument, Layout::padded(f32, {4, 6}, {{1, 1}}), "1 paddings for 2 axes");
  EXPECT_FAILS(out_of_range, whole.slice(1, 1, 4, 2), "axis 1", "has 6");
  EXPECT_FAILS(out_of_range, whole.slice(1, 2, 2, INT64_MIN), "axis 1");
  EXPECT_FAILS(invalid_argument, whole.slice(0, 0, 1, 0), "step of 0");
  EXPECT_FAILS(out_of_range, whole.select(2, 0), "no axis 2");
  EXPECT_FAILS(invalid_argument, whole.permute({1, 1}), "axis 1 twice");
  EXPECT_FAILS(unsupported, Layout::dense({MFY_DTYPE_FLOAT, 24}, {1}), "24 bits");
}

TEST(Layouts, TypesHaveNames) {
  EXPECT_EQ(mf::DType::named(" BFloat16"), mf::dtype::bfloat16);
  EXPECT_EQ(to_string(mf::dtype_of<std::complex<double>>), "complex128");
  EXPECT_EQ(to_string(mf::dtype_of<std::array<float, 3>>), "uint8x12");
  EXPECT_FAILS(not_found, mf::DType::named("float"), "'float'", "float32");
}
