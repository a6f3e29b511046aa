// Which files open, what they list, and what is said about those that do not.
#include "folder.hpp"

using namespace std::string_literals;

namespace {

class Headers : public testing::Test, InFolder {};

struct Refused {
  std::string start;
  std::size_t data_bytes;
  std::string_view cause;
};

void expect_refused(const char* name, const std::vector<Refused>& cases) {
  for (const Refused& each : cases) {
    put(name, each.start, Bytes(each.data_bytes));
    EXPECT_FAILS(bad_format, mf::TensorFile(name), name, each.cause) << mf::escape(each.start.substr(0, 200));
  }
}

std::string array_of(const std::string& descr, const std::string& shape) {
  return npy_header("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}");
}

std::string model_of(const std::vector<std::string>& members) { return safetensors_header(object(members)); }

std::string repeated(std::string_view part, std::size_t times) {
  std::string all;
  while (times-- > 0) all += part;
  return all;
}

mf::Format format_of(const char* name, std::string_view start) {
  return mf::detect_format(name, std::as_bytes(std::span(start)));
}

void put_shard(const fs::path& path, std::string_view name) {
  put(path, model_of({member(name, "U8", "1", 0, 1)}) + "x");
}

}  // namespace

TEST_F(Headers, OfNpyComeInManySpellings) {
  for (const std::string& header : {
           npy_header("{'descr': '<i2', 'fortran_order': False, 'shape': (3, 2), }      \n"),
           npy_header(R"({"shape":(3,2),"descr":"<i2","fortran_order":False})"),
           npy_header("{u'fortran_order': False, u'shape': (3L, 2L), u'descr': u'=i2'}\n"),
           npy_header(" {\n'descr'\t: 'i2' , 'shape' : ( 3 , 2 , ) , 'fortran_order' : False }\0\0"s, 3),
           npy_header("{'descr': 'short', 'shape': (), # by hand\n 'fortran_order': False, 'shape': (+3, 0x2)}"),
           npy_header("{'descr': '<i02', 'fortran_order': False, 'shape': (      3,      2,), }"),
           npy_header("{'descr':'<i2','fortran_order':False,'shape':(3,2)}" + std::string(100'000, ' '), 2),
       }) {
    put("array.safetensors", header, Bytes(12 + 5));
    const mf::TensorFile file("array.safetensors");
    const mf::Entry entry = file.entry("");
    EXPECT_EQ(file.format(), mf::Format::npy);
    EXPECT_EQ(std::tuple(entry.dtype, entry.shape, entry.order, entry.big_endian, entry.offset, entry.size_bytes),
              std::tuple(mf::dtype::int16, mf::Shape{3, 2}, mf::Order::row_major, false, header.size(), 12U));
  }
}

TEST_F(Headers, OfNpyGiveWhatIsNoNumberAsBytes) {
  for (const auto& [descr, stored, bytes] : std::vector<std::tuple<std::string, std::string, int>>{
           {"'<V2'", "<V2", 2},
           {"'>U3'", ">U3", 12},
           {"'<M8[ns]'", "<M8[ns]", 8},
           {"'i4, f8'", "i4, f8", 12},
           {"[(u'\xe9', '<i2', (2L, 3L)), (('t', 'n'), [('', '|V1'),],)]",
            "[('\xc3\xa9', '<i2', (2,3,)), (('t', 'n'), [('', '|V1')])]", 13}}) {
    put("a.npy", array_of(descr, "(5,)"), Bytes(65));
    const mf::Entry entry = mf::TensorFile("a.npy").entry("");
    EXPECT_EQ(std::tuple(entry.stored_type, entry.dtype.lanes, entry.shape), std::tuple(stored, bytes, mf::Shape{5}));
  }
}

TEST_F(Headers, OfNpyAreRefusedWithTheirCause) {
  expect_refused("a.npy", {
                              {"", 0, "empty"},
                              {"\x93NUM", 0, "cut short"},
                              {"\x93NUMPY\1\0\x10"s, 0, "cut short"},
                              {"\x93NUMPY\4\0\0\0\0\0"s, 0, "version 4.0"},
                              {"\x93NUMPY\2\0\xff\xff\xff\x7f"s, 0, "100 MB"},
                              {"just some text", 0, "lacks the magic"},
                              {array_of("'<f4'", "(2,)").substr(0, 30), 0, "cut short"},
                              {array_of("'<f4'", "(2, 3)"), 23, "needs 24 bytes, and 23 bytes follow"},
                              {array_of("'|O'", "(2,)"), 99, "pickled"},
                              {array_of("[('x', '<f4'), ('y', '|O')]", "(2,)"), 99, "pickled"},
                              {array_of("[('x', '<f4', (128, 128))]", "()"), 65536, "65535 bytes in one element"},
                              {array_of(repeated("[('x', ", 50'000), "()"), 4, "64 levels of nesting"},
                              {array_of("[]", "(2,)"), 8, "no size"},
                              {array_of("'<i3'", "(2,)"), 24, "'<i3' is not supported"},
                              {array_of("''", "(2,)"), 24, "'' is not supported"},
                              {array_of("'<f4'", "(-1,)"), 4, "not negative"},
                              {array_of("'<f4'", "(1.5,)"), 4, "malformed"},
                              {array_of("'<f4'", "(18446744073709551616,)"), 4, "overflows"},
                              {array_of("'<f4'", "(4294967296, 4294967296)"), 4, "overflows"},
                              {array_of("'<f4'", "(0, 9223372036854775807)"), 0, "overflows"},
                              {array_of("'<f4'", "(" + repeated("1,", 65) + ")"), 4, "more than 64 axes"},
                              {array_of("'<f4'", repeated("(", 50'000)), 4, "malformed"},
                              {array_of("'<f4'", "(), 'size': 1"), 4, "unknown key 'size'"},
                              {array_of("'<f4'", "()} x"), 4, "only padding"},
                              {npy_header("{'descr': '<f4', 'shape': ()}"), 4, "no 'fortran_order'"},
                          });
}

TEST_F(Headers, OfSafetensorsListEveryTypeOfTheFormat) {
  const std::vector<std::pair<const char*, const char*>> types{{"BOOL", "bool"},
                                                               {"F4", "float4_e2m1fn"},
                                                               {"F6_E2M3", "float6_e2m3fn"},
                                                               {"F6_E3M2", "float6_e3m2fn"},
                                                               {"U8", "uint8"},
                                                               {"I8", "int8"},
                                                               {"F8_E5M2", "float8_e5m2"},
                                                               {"F8_E4M3", "float8_e4m3fn"},
                                                               {"F8_E8M0", "float8_e8m0fnu"},
                                                               {"F8_E4M3FNUZ", "float8_e4m3fnuz"},
                                                               {"F8_E5M2FNUZ", "float8_e5m2fnuz"},
                                                               {"I16", "int16"},
                                                               {"U16", "uint16"},
                                                               {"F16", "float16"},
                                                               {"BF16", "bfloat16"},
                                                               {"I32", "int32"},
                                                               {"U32", "uint32"},
                                                               {"F32", "float32"},
                                                               {"C64", "complex64"},
                                                               {"F64", "float64"},
                                                               {"I64", "int64"},
                                                               {"U64", "uint64"}};
  std::vector<std::string> members{R"("__metadata__": {"b": "2", "a": "\u00e9"})"};
  std::size_t end = 0;
  for (const auto& [theirs, ours] : types) {
    members.insert(members.begin(), member(theirs, theirs, "8", end, end + mf::DType::named(ours).bits));
    end += mf::DType::named(ours).bits;
  }
  put("model.npy", model_of(members), Bytes(end));
  const mf::TensorFile file("model.npy");
  const std::vector<mf::Entry> entries = file.entries();
  ASSERT_EQ(entries.size(), types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    EXPECT_EQ(entries[i].name, types[i].first);
    EXPECT_EQ(to_string(file.entry(types[i].first).dtype), types[i].second);
  }
  EXPECT_EQ(file.size_bytes(), end);
  EXPECT_EQ(file.metadata(), (mf::Metadata{{"a", "\xc3\xa9"}, {"b", "2"}}));
  EXPECT_FALSE(file.contains("__metadata__"));
}

TEST_F(Headers, OfSafetensorsMayHaveBlanksAndUnknownFields) {
  const std::string json =
      R"({"__metadata__":null,"a":{"data_offsets":[0,1],"x":{"shape":[[-1.5]]},"shape":[],"dtype":"U8"}})";
  // The last two lengths begin like a pickle.
  for (const std::string& text : {std::string(100'000, ' ') + json, json + std::string(0x280 - json.size(), '\n'),
                                  json + std::string(0x7d0280 - json.size(), ' ')}) {
    put("model", safetensors_header(text) + "x");
    EXPECT_EQ(mf::TensorFile("model").entry("a").offset, 8 + text.size());
  }
}

TEST_F(Headers, OfSafetensorsAreRefusedWithTheirCause) {
  const std::string a = member("a", "F32", "2", 0, 8);
  expect_refused(
      "m.safetensors",
      {
          {"", 0, "empty"},
          {"\x10\0\0"s, 0, "cut short"},
          {"just some text", 0, "does not start with a length"},
          {model_of({a}).substr(0, 30), 0, "cut short"},
          {model_of({a}), 7, "cut short: tensor 'a'"},
          {model_of({a}), 9, "1 byte after its last tensor"},
          {"\x01\xe1\xf5\x05\0\0\0\0{\""s, 0, "100000001 bytes"},
          {std::string(8, '\xff') + "{}", 0, "100 MB"},
          {safetensors_header("[1]"), 0, "not a JSON object"},
          {safetensors_header("{\"a\":"), 0, "not valid JSON"},
          {safetensors_header("{}\0x"s), 0, "not valid JSON"},
          {model_of({member("\xff", "U8", "0", 0, 0)}), 0, "UTF-8"},
          {model_of({R"("a":{"x":)" + repeated("[", 100'000)}), 0, "nested more than 64 deep"},
          {model_of({a, member("b", "F32", "2", 4, 12)}), 12, "tensor 'a' and tensor 'b' overlap"},
          {model_of({a, member("b", "F32", "2", 0, 8)}), 8, "overlap"},
          {model_of({a, member("b", "F32", "2", 9, 17)}), 17, "gap of 1 byte before tensor 'b'"},
          {model_of({a, member("\\u0061", "F32", "2", 8, 16)}), 16, "duplicate name: 'a'"},
          {model_of({member("a\\u001b", "F32", "3", 0, 8)}), 8, "'a\\x1b' has a size of 8 bytes, which disagrees"},
          {model_of({member("a", "F32", "4611686018427387906", 0, 8)}), 8, "overflows"},
          {model_of({member("a", "F32", "18446744073709551616", 0, 8)}), 8, "overflows"},
          {model_of({member("a", "F32", "-2", 0, 8)}), 8, "negative"},
          {model_of({member("a", "F32", "[2]", 0, 8)}), 8, "no whole number"},
          {model_of({member("a", "U8", "1" + repeated(",1", 64), 0, 1)}), 1, "more than 64 axes"},
          {model_of({member("a", "F32", "2", 8, 0)}), 8, "[8, 0], which are no range"},
          {model_of({member("a", "U8", "1", SIZE_MAX - 1, SIZE_MAX)}), 1, "cut short"},
          {model_of({member("a", "F4", "3", 0, 2)}), 2, "12 bits"},
          {model_of({member("a", "F128", "1", 0, 16)}), 16, "unknown dtype 'F128'"},
          {model_of({R"("a":{"dtype":"U8","shape":[]})"}), 1, "no data_offsets"},
          {model_of({R"("a":{"shape":[],"shape":[]})"}), 1, "its shape twice"},
          {model_of({R"("a":5)"}), 0, "not described by a JSON object"},
          {model_of({R"("__metadata__":{"step":5})"}), 0, "metadata 'step' is not a string"},
      });
}

TEST_F(Headers, AreNotWhatIsHandedOutInPlaceOfAModel) {
  const std::vector<Refused> stand_ins{
      {"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", 0, "git lfs pull"},
      {"\xEF\xBB\xBF\n<!DOCTYPE html>\n<title>404</title>", 0, "HTML"},
      {"<HTML><body>Sign in</body></HTML>", 0, "HTML"},
      {"PK\3\4\x14", 30, "zip"},
      {"\x80\x02\x8a\x0a\x6c\xfc", 30, "pickle"},
      {"\x80\x04\x95\x10", 30, "pickle"},
  };
  for (const char* name : {"model.safetensors", "array.npy", "pytorch_model.bin", "x.safetensors.index.json"}) {
    expect_refused(name, stand_ins);
    for (const Refused& each : stand_ins) EXPECT_FAILS(bad_format, format_of(name, each.start), name, each.cause);
  }
  expect_refused("old.pkl", {{"(dp0\n.", 0, "pickle"}});
  expect_refused("notes.txt", {{"plain text", 0, "neither .npy nor safetensors"}, {"", 0, "empty"}});
  EXPECT_FAILS(not_found, mf::TensorFile("missing"), "'missing'", "No such file");
}

TEST_F(Headers, AreNotSeenInOrdinaryBytes) {
  for (const std::string& start : {""s, "const x={\"data_offsets\": 1}"s, "{\"a\": 1}"s, std::string(70'000, '\0'),
                                   "\5\0\0\0\0\0\0\0{\0\0\0\0\0\0\0"s, "<?xml version=\"1.0\"?>"s, "\x80\2\0\0\0"s}) {
    EXPECT_EQ(format_of("data.bin", start), mf::Format::raw) << mf::escape(start.substr(0, 50));
  }
  const Bytes noise = random_bytes(20'000);
  for (std::size_t at = 0; at < noise.size(); ++at) {
    ASSERT_EQ(mf::detect_format("noise", std::as_bytes(std::span(noise).subspan(at))), mf::Format::raw) << at;
  }
}

TEST_F(Headers, OfShardsAreFoundThroughLinksAsInADownloadCache) {
  put_shard("blobs/1", "a");
  put("blobs/2", model_of({R"("__metadata__":{"format":"pt"})", member("b", "U8", "1", 0, 1),
                           member("unlisted", "U8", "1", 1, 2)}) +
                     "yz");
  put("blobs/3", R"({"metadata": {"total_size": 2}, "weight_map": {"b": "sub/2.safetensors", "a": "1.safetensors"}})");
  fs::create_directories("snapshot/sub");
  fs::create_symlink("../blobs/1", "snapshot/1.safetensors");
  fs::create_symlink("../../blobs/2", "snapshot/sub/2.safetensors");
  fs::create_symlink("../blobs/3", "snapshot/model.safetensors.index.json");
  fs::create_directory_symlink("snapshot", "latest");
  fs::create_symlink("snapshot/model.safetensors.index.json", "shortcut");
  const mf::Stream stream = mf::Device::open().stream();
  for (const char* path : {"snapshot", "latest/", "snapshot/model.safetensors.index.json", "shortcut"}) {
    const mf::TensorFile file(path);
    EXPECT_EQ(file.shard_count(), 2U);
    EXPECT_EQ(file.metadata().at("format"), "pt");
    EXPECT_TRUE(file.entry("b").path.ends_with("/sub/2.safetensors"));
    Bytes all;
    for (const auto& [name, tensor] : file.load_all(stream)) all.push_back(download(stream, tensor.buffer<Byte>())[0]);
    EXPECT_EQ(all, (Bytes{'x', 'y', 'z'}));
  }
}

TEST_F(Headers, OfShardsMustAgreeWithTheirIndex) {
  put_shard("outside", "a");
  put_shard("m/1", "a");
  put_shard("m/2", "b");
  put_shard("m/3", "a");
  put("m/4", model_of({member("a", "U8", "1", 0, 1), member("b", "U8", "1", 1, 2)}) + "xy");
  put("m/5", model_of({member("a", "U8", "1", 0, 1), member("c", "U8", "1", 1, 2)}) + "xy");
  put("m/array", array_of("'|u1'", "()") + "x");
  const auto index = [](const std::string& map) { return R"({"weight_map": {)" + map + "}}"; };
  const char* const name = "m/model.safetensors.index.json";
  expect_refused(name, {
                           {index(R"("a": "../outside")"), 0, "'../outside' lies outside the model's folder"},
                           {index(R"("a": "x/../../outside")"), 0, "outside the model's folder"},
                           {index(R"("a": ")" + fs::absolute("m/1").string() + '"'), 0, "outside the model's folder"},
                           {index(R"("a": "2", "b": "1")"), 0, "puts tensor 'a' in the shard '2', which does not hold"},
                           {index(R"("a": "1", "c": "3")"), 0, "puts tensor 'c' in the shard '3'"},
                           {index(R"("b": "4", "c": "5")"), 0, "duplicate name: 'a'"},
                           {index(R"("a": "1", "a": "1")"), 0, "duplicate name: 'a'"},
                           {index(R"("a": "array")"), 0, "'m/array' is not safetensors"},
                           {index(R"("a": "model.safetensors.index.json")"), 0, "is not safetensors"},
                           {index(R"("a": 1)"), 0, "no shard for tensor 'a'"},
                           {index(""), 0, "weight_map is empty"},
                           {"{}", 0, "no weight_map"},
                           {"{\"weight_map\": {", 0, "not valid JSON"},
                       });
  put(name, index(R"("a": "1", "b": "gone")"));
  EXPECT_FAILS(not_found, mf::TensorFile("m"), name, "a shard is missing", "'m/gone'");
  put("m/gone", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_FAILS(bad_format, mf::TensorFile("m"), "'m/gone'", "Git LFS");
  fs::resize_file(name, 100'000'001);
  EXPECT_FAILS(bad_format, mf::TensorFile("m"), name, "100000000 bytes");
}

TEST_F(Headers, OfAFolderWithNoIndexAreThoseOfItsOneFile) {
  put("m/config.json", "{}");
  EXPECT_FAILS(not_found, mf::TensorFile("m"), "'m'", "no .safetensors file");
  put_shard("m/adapter.safetensors", "a");
  put("m/._adapter.safetensors", "not a model");
  EXPECT_TRUE(mf::TensorFile("m").contains("a"));
  put_shard("m/other.safetensors", "b");
  EXPECT_FAILS(bad_format, mf::TensorFile("m"), "'adapter.safetensors' and 'other.safetensors'");
  put_shard("m/model.safetensors", "c");
  EXPECT_TRUE(mf::TensorFile("m").contains("c"));
  put_shard("part/model-00001-of-00002.safetensors", "a");
  EXPECT_FAILS(not_found, mf::TensorFile("part"), "but no model.safetensors.index.json");
}

TEST_F(Headers, HaveNamesThatAreEscapedForPrinting) {
  EXPECT_EQ(mf::escape("layer.0/w \xc3\xa9\xe6\x97\xa5"), "layer.0/w \xc3\xa9\xe6\x97\xa5");
  EXPECT_EQ(mf::escape("\x1b[2J\n\t\\\0\x7f"s), R"(\x1b[2J\n\t\\\x00\x7f)");
  EXPECT_EQ(mf::escape("\xc2\x9b\xe2\x80\x8f"), R"(\u009b\u200f)");
  EXPECT_EQ(mf::escape("\xff\xc0\x9b\xed\xa0\x80\xe2\x80"), R"(\xff\xc0\x9b\xed\xa0\x80\xe2\x80)");
  std::array<char, 4> small{};
  EXPECT_EQ(mfy_escape({"ab\ncd", 5}, small.data(), small.size()), 6U);
  EXPECT_STREQ(small.data(), "ab\\");
}
