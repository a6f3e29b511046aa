// GGUF files, made byte by byte. The Python tests compare with the gguf package.
#include "folder.hpp"

namespace {

template <class Number>
std::string gguf_number(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}
std::string gguf_text(const std::string& text) { return gguf_number(text.size()) + text; }
std::string gguf_key(const std::string& key, std::uint32_t type, const std::string& value) {
  return gguf_text(key) + gguf_number(type) + value;
}
std::string gguf_array(std::uint32_t type, std::size_t count) { return gguf_number(type) + gguf_number(count); }

/// `lengths` has the innermost first.
std::string gguf_tensor(const std::string& name, const mf::Shape& lengths, std::uint32_t type, std::size_t offset) {
  std::string out = gguf_text(name) + gguf_number(static_cast<std::uint32_t>(lengths.size()));
  for (const std::size_t length : lengths) out += gguf_number(length);
  return out + gguf_number(type) + gguf_number(offset);
}

std::string gguf_header(const std::vector<std::string>& keys, const std::vector<std::string>& tensors,
                        std::uint32_t version = 3, std::size_t alignment = 32) {
  std::string out = "GGUF" + gguf_number(version) + gguf_number(tensors.size()) + gguf_number(keys.size());
  for (const std::string& each : keys) out += each;
  for (const std::string& each : tensors) out += each;
  out.resize((out.size() + alignment - 1) / alignment * alignment);
  return out;
}

void put_gguf_part(const char* path, std::uint16_t number, const char* tensor) {
  put(path,
      gguf_header(
          {gguf_key("split.no", 2, gguf_number(number)), gguf_key("split.count", 2, gguf_number<std::uint16_t>(2)),
           gguf_key("split.tensors.count", 5, gguf_number(2))},
          {gguf_tensor(tensor, {1}, 24, 0)}),
      Bytes{static_cast<Byte>(number)});
}

}  // namespace

using GgufFiles = Files;

TEST_F(GgufFiles, LoadQuantisedTensorsAsTheirBytesAndKeepTheTypesOfMetadata) {
  const Bytes data = random_bytes(24 + 3 * 2 * 18);
  put("m",
      gguf_header({gguf_key("general.alignment", 4, gguf_number(24U)), gguf_key("scale", 6, gguf_number(0.1F)),
                   gguf_key("shift", 3, gguf_number<std::int16_t>(-2)),
                   gguf_key("sizes", 9, gguf_array(5, 2) + gguf_number(7) + gguf_number(-8)),
                   gguf_key("tokens", 9, gguf_array(8, 2) + gguf_text("a") + gguf_text("bc"))},
                  {gguf_tensor("q", {64, 3}, 2, 24), gguf_tensor("f", {3, 2}, 30, 0)}, 2, 24),
      data);
  const mf::TensorFile file("m");
  const mf::Entry entry = file.entry("q");
  EXPECT_EQ(std::tuple(file.format(), entry.stored_type, entry.shape, entry.logical_shape),
            std::tuple(mf::Format::gguf, "Q4_0", mf::Shape{3, 36}, mf::Shape{3, 64}));
  EXPECT_EQ(std::pair(file.entry("f").dtype, file.entry("f").shape), std::pair(mf::dtype::bfloat16, mf::Shape{2, 3}));
  EXPECT_TRUE(same_bytes(bytes_of(file.load(stream, {"q", {0, 1, 2}})), std::span(data).subspan(24 + 36)));
  const mf::Tensor floats = stream.allocate(mf::Layout::dense(mf::dtype::float32, {3, 36}));
  EXPECT_FAILS(unsupported, file.load(stream, {"q", floats}, {.convert = true}), "'q'", "Q4_0");

  EXPECT_EQ(file.metadata(), (mf::Metadata{{"general.alignment", "24"},
                                           {"scale", "0.1"},
                                           {"shift", "-2"},
                                           {"sizes", "[2 int32]"},
                                           {"tokens", "[2 texts]"}}));
  const auto values = mf::TensorFile("m").values();
  EXPECT_EQ(values.at("shift").number<int>(), -2);
  EXPECT_EQ(values.at("sizes").numbers<std::int32_t>()[1], -8);
  EXPECT_EQ(values.at("tokens")[1].text(), "bc");
  EXPECT_FAILS(invalid_argument, values.at("sizes").numbers<float>(), "not numbers of that type");
  EXPECT_FAILS(invalid_argument, values.at("tokens").number<int>(), "not a number");
  EXPECT_FAILS(out_of_range, values.at("tokens")[2], "no item 2");
}

TEST_F(GgufFiles, ThatAreSplitOpenByAnyPartOrTheirFolder) {
  put_gguf_part("m-00002-of-00002.gguf", 1, "b");
  EXPECT_FAILS(not_found, mf::TensorFile("."), "missing", "m-00001-of-00002.gguf");
  put_gguf_part("m-00001-of-00002.gguf", 1, "a");
  EXPECT_FAILS(bad_format, mf::TensorFile("."), "m-00001-of-00002.gguf", "part 1 of 2");
  put_gguf_part("m-00001-of-00002.gguf", 0, "a");
  for (const char* path : {".", "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"}) {
    const mf::Tensors tensors = mf::load(stream, path);
    EXPECT_EQ(std::pair(bytes_of(tensors.at("a")), bytes_of(tensors.at("b"))), std::pair(Bytes{0}, Bytes{1}));
  }
  fs::rename("m-00002-of-00002.gguf", "renamed");
  EXPECT_FAILS(bad_format, mf::TensorFile("renamed"), "one of 2 parts");
}

TEST_F(GgufFiles, AreRefusedWithTheirCause) {
  const std::string a = gguf_tensor("a", {16}, 0, 0);
  const std::string key = gguf_key("k", 0, "x");
  std::string nested;
  for (int level = 0; level < 65; ++level) nested += gguf_array(9, 1);
  for (const auto& [header, cause] : std::vector<std::pair<std::string, const char*>>{
           {"GGML and more", "lacks the magic"},
           {gguf_header({}, {}, 1), "version 1"},
           {gguf_header({}, {}).substr(0, 8) + gguf_number(SIZE_MAX), "2000000 tensors"},
           {gguf_header({key, key}, {}), "'k' appears twice"},
           {gguf_header({gguf_key("k", 13, "")}, {}), "'k' has the unknown type 13"},
           {gguf_header({gguf_key("k", 8, gguf_number(SIZE_MAX))}, {}), "cut short"},
           {gguf_header({gguf_key("k", 9, gguf_array(10, SIZE_MAX / 4))}, {}), "cut short"},
           {gguf_header({gguf_key("k", 9, gguf_array(8, 1000))}, {}), "cut short"},
           {gguf_header({gguf_key("k", 9, nested)}, {}), "64 levels"},
           {gguf_header({gguf_key("general.alignment", 4, gguf_number(0))}, {}), "alignment is 0"},
           {gguf_header({gguf_key("general.alignment", 8, gguf_text("32"))}, {}), "no count"},
           {gguf_header({}, {a, gguf_tensor("a", {1}, 0, 64)}), "duplicate name: 'a'"},
           {gguf_header({}, {a, gguf_tensor("b", {1}, 0, 32)}), "overlap"},
           {gguf_header({}, {gguf_tensor("a", {1}, 0, 4)}), "no multiple of the alignment 32"},
           {gguf_header({}, {gguf_tensor("a", {33}, 0, 0)}), "cut short: tensor 'a'"},
           {gguf_header({}, {gguf_tensor("a", {32}, 4, 0)}), "unknown type 4"},
           {gguf_header({}, {gguf_tensor("a", {33}, 8, 0)}), "no whole Q8_0 blocks of 32"},
           {gguf_header({}, {gguf_tensor("a", {std::size_t{1} << 63U, 2}, 8, 0)}), "overflows"},
       }) {
    put("m.gguf", header, Bytes(128));
    EXPECT_FAILS(bad_format, mf::TensorFile("m.gguf"), "'m.gguf'", cause);
  }
}
