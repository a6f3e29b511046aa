#include "backend/cuda/ptx_entry.hpp"

#include <gtest/gtest.h>

namespace {

using Sizes = std::vector<mfy::Size>;

std::optional<Sizes> sizes_in(std::string_view ptx) {
  const auto parameters = mfy::cuda::ptx_parameters(ptx, "scale");
  if (!parameters) return std::nullopt;
  Sizes sizes;
  for (const mfy::Parameter& parameter : *parameters) sizes.push_back(parameter.bytes);
  return sizes;
}

TEST(PtxEntry, GivesTheSizeOfEachParameter) {
  EXPECT_EQ(sizes_in(".visible .entry scale(\n\t.param .u8 a,\n\t.param .f32 b,\n\t.param .align 8 .b8 c[24],\n"
                     "\t.param .u64 .ptr .global .align 4 d\n)\n.maxntid 256, 1, 1\n{ .param .b32 inner; }"),
            (Sizes{1, 4, 24, 8}));
  EXPECT_EQ(sizes_in(".global .u32 x;.visible.entry scale(.param.u16 a,.param.b32 b[3]){}"), (Sizes{2, 12}));
  EXPECT_EQ(sizes_in(".entry scale(.param .texref image, .param .b8 hex[0x10]) {}"), (Sizes{0, 0}));  // unknown
  EXPECT_EQ(sizes_in(".entry scale() {}"), Sizes{});
  EXPECT_EQ(sizes_in(".entry scale { .param .b32 inner; }"), Sizes{});
}

TEST(PtxEntry, PassesOverCommentsStringsFunctionsAndOtherEntries) {
  EXPECT_EQ(sizes_in("// .entry scale(.param .u8 a)\n/* .entry scale() */ .file 1 \"src/*/.entry scale.cu\"\n"
                     ".func scale_by(.param .u8 a) {}\n.entry scale2(.param .u8 a) {}\n"
                     ".entry scale(.param .u64 a /* , .param .u8 b */) {}"),
            Sizes{8});
}

TEST(PtxEntry, KnowsNothingOfOtherCode) {
  using namespace std::string_view_literals;
  for (const auto code :
       {""sv, ".entry"sv, ".entry other() {}"sv, "/* .entry scale()"sv, "\177ELF\0 .entry scale()"sv}) {
    EXPECT_EQ(sizes_in(code), std::nullopt) << code;
  }
}

}  // namespace
