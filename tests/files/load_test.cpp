#include <numeric>
#include <set>

#include "folder.hpp"

extern "C" mfy_status copy_rows_from_c(mfy_stream* stream);

namespace {

/// What a slice of a row-major tensor of three axes holds, element by element.
Bytes sliced(const Bytes& data, const mf::Shape& shape, std::size_t width, const std::vector<mf::AxisSlice>& slices) {
  mf::Shape start(3);
  mf::Shape count = shape;
  for (const mf::AxisSlice& slice : slices) {
    start[slice.axis] += slice.start;
    count[slice.axis] = slice.count;
  }
  Bytes part;
  for (std::size_t i = start[0]; i < start[0] + count[0]; ++i) {
    for (std::size_t j = start[1]; j < start[1] + count[1]; ++j) {
      const auto row = std::span(data).subspan(((i * shape[1] + j) * shape[2] + start[2]) * width, count[2] * width);
      part.insert(part.end(), row.begin(), row.end());
    }
  }
  return part;
}

Bytes swapped(Bytes bytes, std::size_t width) {
  for (Byte* at = bytes.data(); at != bytes.data() + bytes.size(); at += width) std::reverse(at, at + width);
  return bytes;
}

std::size_t alignment_of(const mf::Tensor& tensor) {
  auto buffer = mf::detail::sized<mfy_buffer_info>();
  EXPECT_EQ(mfy_buffer_get_info(tensor.buffer().c_handle(), &buffer), MFY_OK);
  return buffer.alignment;
}

}  // namespace

using Loading = Files;

TEST_F(Loading, GivesEachTensorAlignedWhereverItLies) {
  const Bytes data = random_bytes(1 + 8 + 3 + 600'000);
  const std::string json = object({member("wide", "F32", "300,500", 12, data.size()),
                                   member("none", "F16", "4,0", 1, 1), member("flag", "BOOL", "1", 0, 1),
                                   member("nibbles", "F4", "2,3", 9, 12), member("scalar", "I64", "", 1, 9)});
  put("model", safetensors_header("\n " + json + "\t"), data);
  for (const mf::FileOptions& way : ways()) {
    const mf::Tensors tensors = mf::load(stream, "model", way);
    ASSERT_EQ(tensors.size(), 5U);
    for (const auto& [name, at, size] :
         {std::tuple{"flag", 0U, 1U}, {"scalar", 1U, 8U}, {"nibbles", 9U, 3U}, {"wide", 12U, 600'000U}}) {
      EXPECT_TRUE(same_bytes(bytes_of(tensors.at(name)), std::span(data).subspan(at, size))) << name;
      EXPECT_GE(alignment_of(tensors.at(name)), info.alignment);
      EXPECT_EQ(tensors.at(name).buffer().memory(), way.memory);
    }
    EXPECT_EQ(tensors.at("wide").layout(), mf::Layout::dense(mf::dtype::float32, {300, 500}));
    EXPECT_EQ(tensors.at("nibbles").layout(), mf::Layout::dense(mf::dtype::float4_e2m1fn, {2, 3}));
    EXPECT_EQ(tensors.at("scalar").shape(), mf::Shape{});
    EXPECT_EQ(tensors.at("none").shape(), (mf::Shape{4, 0}));
    // Each has an allocation of its own.
    const auto first = stream.map<std::byte>(tensors.at("flag"));
    const auto second = stream.map<std::byte>(tensors.at("scalar"));
  }
}

TEST_F(Loading, TakesSomeByNameAndOnlyTheirMemory) {
  const Bytes data = random_bytes(mib + 8);
  put("model",
      safetensors_header(object({member("a", "U8", "4", 0, 4), member("big", "U8", "1048576", 4, mib + 4),
                                 member("z", "U8", "4", mib + 4, mib + 8)})),
      data);
  const mf::TensorFile file("model");
  device.set_limits({.device_bytes = 64 * kib});
  mf::Transfer moved;
  const std::vector<mf::Tensor> some = file.load_many(stream, {"z", "a", "z"}, {}, &moved);
  EXPECT_EQ(moved.bytes, 12U);
  EXPECT_TRUE(same_bytes(bytes_of(some[0]), std::span(data).last(4)));
  EXPECT_TRUE(same_bytes(bytes_of(some[1]), std::span(data).first(4)));
  EXPECT_TRUE(same_bytes(bytes_of(some[2]), std::span(data).last(4)));
  EXPECT_FAILS(not_found, file.load(stream, "b\x1b"), "no tensor 'b\\x1b' in 'model'");
}

TEST_F(Loading, LeavesNothingAllocatedWhenItFails) {
  const std::string header =
      safetensors_header(object({member("a", "U8", "1000", 0, 1000), member("b", "U8", "500000", 1000, 501000)}));
  put("model", header, random_bytes(501000));
  const mf::TensorFile file("model");
  const auto stop = [](std::size_t done, std::size_t) { return done == 0; };
  EXPECT_FAILS(cancelled, file.load_all(stream, {.progress = stop}), "'model'");
  device.set_limits({.device_bytes = 100000});
  EXPECT_FAILS(over_budget, file.load_all(stream), "tensor 'b' of 'model'");
  device.set_limits({.device_bytes = mf::unlimited});
  const auto cut = [&](std::size_t, std::size_t) { return fs::resize_file("model", header.size() + 400000), true; };
  EXPECT_FAILS(io, file.load_all(stream, {.progress = cut}), "'model'", "cut short");
  stream.sync();
  device.trim();
  EXPECT_EQ(device.stats().device.reserved + device.stats().pinned.reserved, 0U);
}

TEST_F(Loading, SwapsBigEndianNumbersAcrossEveryCut) {
  const Bytes data = random_bytes(16 * 40'001);
  device.set_limits({.staging_bytes = 300 * kib});
  for (const auto& [descr, size, width] :
       {std::tuple{"i2", 2U, 2U}, {"f4", 4U, 4U}, {"u8", 8U, 8U}, {"c8", 8U, 4U}, {"c16", 16U, 8U}, {"u1", 1U, 1U}}) {
    put("array",
        npy_header(std::string("{'descr':'>") + descr + "','fortran_order':False,'shape':(" +
                   std::to_string(data.size() / size) + ",)}"),
        data);
    const Bytes expected = swapped(data, width);
    const mf::TensorFile file("array");
    for (const mf::FileOptions& way : ways()) {
      // At an odd address, so that the threads' parts would end inside a number.
      const auto buffer = device.allocate<std::byte>(data.size() + 1, way.memory).drop_front(1);
      stream.fill(buffer, std::byte{0});
      const mf::Tensor into(buffer, mf::Layout::dense(file.entry("").dtype, file.entry("").shape));
      EXPECT_TRUE(same_bytes(bytes_of(file.load(stream, {"", into}, way)), expected)) << descr;
    }
  }
}

TEST_F(Loading, GivesFortranOrderAsStrides) {
  put("array", npy_header("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3)}"), Bytes{1, 4, 2, 5, 3, 6, 99});
  const mf::Tensor tensor = mf::load_npy(stream, "array");
  EXPECT_EQ(tensor.layout(), mf::Layout::dense(mf::dtype::uint8, {2, 3}, mf::Order::column_major));
  EXPECT_EQ(bytes_of(tensor), (Bytes{1, 2, 3, 4, 5, 6}));
  const mf::TensorFile file("array");
  EXPECT_EQ(bytes_of(file.load(stream, {"", {0, 1, 1}})), (Bytes{4, 5, 6}));
  EXPECT_EQ(bytes_of(file.load(stream, {"", {1, 1, 2}})), (Bytes{2, 3, 5, 6}));
  const mf::Tensor rows = stream.allocate(mf::Layout::dense(mf::dtype::uint8, {2, 3}));
  file.load(stream, {"", rows});
  EXPECT_EQ(download(stream, rows.buffer<Byte>()), (Bytes{1, 2, 3, 4, 5, 6}));
}

TEST_F(Loading, TakesASliceAlongAnyAxes) {
  const mf::Shape shape{5, 13, 5000};
  const Bytes data = random_bytes(5 * 13 * 5000 * 4);
  put("array", npy_header("{'descr':'>f4','fortran_order':False,'shape':(5,13,5000)}"), data);
  const Bytes native = swapped(data, 4);
  const mf::TensorFile file("array");
  const std::vector<std::vector<mf::AxisSlice>> cases{
      {{0, 2, 3}},  {{1, 3, 7}}, {{2, 1, 4500}}, {{2, 4999, 1}}, {{2, 500, 3000}, {1, 1, 11}, {2, 7, 2000}},
      {{1, 13, 0}}, {{0, 0, 5}}};
  for (const auto& slices : cases) {
    const Bytes expected = sliced(native, shape, 4, slices);
    for (const mf::FileOptions& way : ways()) {
      const mf::Tensor part = file.load(stream, {"", slices}, way);
      EXPECT_EQ(part.buffer().size(), expected.size());
      EXPECT_EQ(part.shape()[slices.back().axis], slices.back().count);
      EXPECT_TRUE(same_bytes(bytes_of(part), expected));
    }
  }
  EXPECT_FAILS(out_of_range, file.load(stream, {"", {1, 7, 7}}), "'array'", "axis 1");
  EXPECT_FAILS(out_of_range, file.load(stream, {"", {3, 0, 1}}), "no axis 3");
}

TEST_F(Loading, SlicesSubByteTypesOnlyAtWholeBytes) {
  put("model", safetensors_header(object({member("w", "F4", "2,4", 0, 4)})), Bytes{1, 2, 3, 4});
  const mf::TensorFile file("model");
  EXPECT_EQ(bytes_of(file.load(stream, {"w", {1, 2, 2}})), (Bytes{2, 4}));
  EXPECT_FAILS(unsupported, file.load(stream, {"w", {1, 1, 2}}), "tensor 'w'", "whole bytes");
}

TEST_F(Loading, FillsTheCallersTensorsAndNotTheirGaps) {
  put("model", safetensors_header(object({member("k", "U8", "2,2", 0, 4), member("q", "U8", "2,2", 4, 8)})),
      Bytes{1, 2, 3, 4, 5, 6, 7, 8});
  const mf::TensorFile file("model");
  const mf::Tensor fused = tensor_of(Bytes(10), mf::dtype::uint8, {2, 5});
  file.load_many(stream, {{"q", fused.slice(1, 0, 2)}, {"k", fused.slice(1, 3, 2).reverse(0)}});
  const Bytes loaded{5, 6, 0, 3, 4, 7, 8, 0, 1, 2};
  EXPECT_EQ(bytes_of(fused), loaded);

  const mf::Tensor first = fused.view(mf::Layout::dense(mf::dtype::uint8, {2, 2}));
  const auto with_second = [&](const mf::Tensor& second) { file.load_many(stream, {{"k", first}, {"q", second}}); };
  EXPECT_FAILS(size_mismatch, with_second(fused), "tensor 'q' of 'model'", "[2, 2]", "[2, 5]");
  EXPECT_FAILS(size_mismatch, with_second(stream.allocate(mf::Layout::dense(mf::dtype::int8, {2, 2}))), "int8");
  EXPECT_FAILS(overlap, with_second(first));
  EXPECT_FAILS(overlap, with_second(fused.view(mf::Layout::strided(mf::dtype::uint8, {2, 2}, {0, 1}))), "itself");
  EXPECT_FAILS(read_only, with_second(mf::Tensor(fused.buffer<const Byte>(), first.layout())));
  EXPECT_FAILS(invalid_argument, with_second(mf::Tensor(first.layout())), "no storage");
  EXPECT_EQ(bytes_of(fused), loaded);
}

TEST_F(Loading, SharesAllocationsAmongVeryManySmallTensors) {
  std::vector<std::string> members;
  std::size_t end = 0;
  for (std::size_t i = 0; i < 1500; ++i) {
    const std::size_t size = i == 700 ? 70'000 : i % 100 == 0 ? 0 : i * 37 % 7001 + 1;
    members.push_back(member(std::to_string(i), "U8", std::to_string(size), end, end + size));
    end += size;
  }
  const Bytes data = random_bytes(end);
  const std::string header = safetensors_header(object(members));
  put("model", header, data);
  const mf::TensorFile file("model");
  for (const mf::FileOptions& way : {mf::FileOptions{}, {.direct_io = true, .route = mf::Route::staged}}) {
    const mf::Tensors tensors = file.load_all(stream, way);
    std::set<mfy_allocation*> allocations;
    for (const mf::Entry& entry : file.entries()) {
      const mf::Tensor& tensor = tensors.at(entry.name);
      if (entry.size_bytes == 0) continue;
      allocations.insert(tensor.buffer().c_handle().allocation);
      ASSERT_GE(alignment_of(tensor), info.alignment);
      ASSERT_TRUE(
          same_bytes(bytes_of(tensor), std::span(data).subspan(entry.offset - header.size(), entry.size_bytes)));
      stream.fill(tensor.buffer(), std::byte{0});  // for the next load to find
    }
    EXPECT_EQ(allocations.size(), 3U);
  }
}

TEST_F(Loading, AndSavingPassLargeStridedTensorsInBlocks) {
  constexpr std::size_t row = 3 * mib;
  const Bytes data = random_bytes(2 * 3 * row);
  const auto padded = [&] { return stream.allocate(mf::Layout::pitched(mf::dtype::uint8, {2, 3, row}, row + 8, 1)); };
  const mf::Tensor source = padded();
  stream.copy(data, source);
  EXPECT_EQ(mf::save_npy(stream, "array", source).route, mf::Route::packed);
  const Bytes saved = contents("array");
  EXPECT_TRUE(same_bytes(std::span(saved).subspan(128), data));
  EXPECT_TRUE(same_bytes(bytes_of(mf::TensorFile("array").load(stream, {"", padded()})), data));
}

TEST_F(Loading, WorksFromC) {
  put("model.safetensors", safetensors_header(object({member("weight", "U8", "4,2", 0, 8)})),
      Bytes{1, 2, 3, 4, 5, 6, 7, 8});
  ASSERT_EQ(copy_rows_from_c(stream.c_handle()), MFY_OK) << mfy_last_error();
  EXPECT_EQ(bytes_of(mf::load_npy(stream, "rows.npy")), (Bytes{5, 6, 7, 8}));
  EXPECT_EQ(contents("twice.bin"), (Bytes{5, 6, 7, 8, 5, 6, 7, 8}));

  const mf::TensorFile file("model.safetensors");
  mfy_tensor* untouched = nullptr;
  const mfy_load_request beyond{1, nullptr, 0, nullptr};
  const auto load = [&](const mfy_load_request* requests, std::size_t count, mfy_tensor** tensors) {
    return mfy_load(stream.c_handle(), file.c_handle(), requests, count, nullptr, tensors, nullptr);
  };
  EXPECT_EQ(load(&beyond, 1, &untouched), MFY_ERROR_OUT_OF_RANGE);
  EXPECT_EQ(load(nullptr, SIZE_MAX, &untouched), MFY_ERROR_OUT_OF_RANGE);
  EXPECT_EQ(load(nullptr, 1, nullptr), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(mfy_read_file(stream.c_handle(), nullptr, nullptr, 0, nullptr, nullptr), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(mfy_write_file(stream.c_handle(), "x", nullptr, 1, nullptr, nullptr), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(untouched, nullptr);
}

TEST_F(Loading, AsTheDocumentationShows) {
  const Bytes data = random_bytes(4 * 8 * 4);
  const mf::Tensor own = tensor_of(data, mf::dtype::float32, {4, 8});
  mf::save_safetensors(stream, "model.safetensors", {{"wte.weight", own}, {"ln_f.bias", own}});
  const std::size_t rank = 1;
  std::ostringstream log;

  const mf::Tensors weights = mf::load(stream, "model.safetensors");  // or GGUF, .npy, an index or a model's folder
  const mf::Tensor& embedding = weights.at("wte.weight");

  const mf::TensorFile file("model.safetensors");
  for (const mf::Entry& entry : file.entries()) log << mf::escape(entry.name) << ": " << entry.dtype << '\n';

  const std::vector<mf::Tensor> some = file.load_many(stream, {"wte.weight", "ln_f.bias"});
  const mf::Tensor shard = file.load(stream, {"wte.weight", {.axis = 1, .start = 4 * rank, .count = 4}});
  file.load(stream, {"wte.weight", own});  // into a Tensor of yours

  mf::save_safetensors(stream, "copy.safetensors", weights, {{"format", "pt"}});
  mf::save_npy(stream, "embedding.npy", embedding.transpose());

  EXPECT_EQ(log.str(), "ln_f.bias: float32\nwte.weight: float32\n");
  EXPECT_EQ(bytes_of(some[1]), data);
  EXPECT_EQ(bytes_of(shard), bytes_of(own.slice(1, 4, 4)));
  EXPECT_EQ(mf::TensorFile("copy.safetensors").metadata(), (mf::Metadata{{"format", "pt"}}));
  EXPECT_EQ(bytes_of(mf::load_npy(stream, "embedding.npy").transpose()), data);
}

using Saving = Files;

TEST_F(Saving, PutsWideTypesFirstAndTakesAnyLayoutOrName) {
  const std::string odd("\"\\\n\0\xc3\xa9", 6);
  const mf::Tensor bytes = tensor_of({1, 2, 3, 4, 5, 6}, mf::dtype::uint8, {2, 3});
  const mf::Tensors tensors{{"a", bytes.transpose()},
                            {"b", bytes.select(0, 1)},
                            {"lanes", tensor_of({7, 8, 9}, {MFY_DTYPE_UINT, 8, 3}, {1})},
                            {"none", stream.allocate(mf::Layout::dense(mf::dtype::int8, {0}))},
                            {odd, tensor_of({10, 11}, mf::dtype::bfloat16, {})}};
  EXPECT_EQ(mf::save_safetensors(stream, "model", tensors, {{odd, ""}}).bytes, 14U);

  std::string json = object({R"("__metadata__":{"\"\\\n\u0000é":""})", member(R"(\"\\\n\u0000é)", "BF16", "", 0, 2),
                             member("a", "U8", "3,2", 2, 8), member("b", "U8", "3", 8, 11),
                             member("lanes", "U8", "1,3", 11, 14), member("none", "I8", "0", 14, 14)});
  json.resize((json.size() + 7) / 8 * 8, ' ');
  put("expected", safetensors_header(json), Bytes{10, 11, 1, 4, 2, 5, 3, 6, 4, 5, 6, 7, 8, 9});
  EXPECT_TRUE(same_bytes(contents("model"), contents("expected")));
  EXPECT_EQ(bytes_of(mf::load(stream, "model").at(odd)), (Bytes{10, 11}));
  mf::save_safetensors(stream, "model", {});
  EXPECT_TRUE(mf::load(stream, "model").empty());
}

TEST_F(Saving, TakesAsManyTensorsAsAMixtureOfExpertsHas) {
  const Bytes data = random_bytes(5000);
  const mf::Tensor all = tensor_of(data, mf::dtype::uint8, {data.size()});
  mf::Tensors tensors;
  for (std::size_t i = 0; i < data.size(); ++i) tensors.emplace(std::to_string(i), all.slice(0, i, 1));
  mf::save_safetensors(stream, "model", tensors);
  const mf::Tensors loaded = mf::load(stream, "model");
  EXPECT_EQ(loaded.size(), data.size());
  EXPECT_EQ(bytes_of(loaded.at("4999")), Bytes{data.back()});
}

TEST_F(Saving, RefusesWhatAFormatCannotHoldAndMakesNoFile) {
  const auto of = [&](mf::DType dtype) { return stream.allocate(mf::Layout::dense(dtype, {3})); };
  const mf::Tensor plain = of(mf::dtype::float32);
  const auto save = [&](const mf::Tensors& tensors, const mf::Metadata& metadata = {}) {
    mf::save_safetensors(stream, "x", tensors, metadata);
  };
  EXPECT_FAILS(unsupported, mf::save_npy(stream, "x", of(mf::dtype::bfloat16)), "'x'", "bfloat16", "safetensors");
  EXPECT_FAILS(unsupported, save({{"c", of(mf::dtype::complex128)}}), "'x'", "tensor 'c'", "complex128");
  EXPECT_FAILS(unsupported, save({{"n", of(mf::dtype::float4_e2m1fn)}}), "no whole number of bytes");
  EXPECT_FAILS(invalid_argument, save({{"__metadata__", plain}}), "__metadata__");
  EXPECT_FAILS(invalid_argument, save({{"caf\xe9", plain}}), "'caf\\xe9' is not UTF-8");
  EXPECT_FAILS(invalid_argument, save({}, {{"key", "\xff"}}), "not UTF-8");
  EXPECT_FAILS(invalid_argument, save({{"unbound", mf::Tensor(plain.layout())}}), "no storage");
  const std::array<mfy_named_tensor, 2> twice{{{{"a", 1}, plain.c_handle()}, {{"a", 1}, plain.c_handle()}}};
  EXPECT_EQ(mfy_save_safetensors(stream.c_handle(), "x", twice.data(), 2, nullptr, 0, nullptr, nullptr),
            MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_TRUE(listing().empty());
}

TEST_F(Loading, ConvertsTheFloatsToATypeOrToThatOfTheirTensor) {
  std::vector<double> wide(70'000);
  std::iota(wide.begin(), wide.end(), 0.1);
  const std::vector<float> expected(wide.begin(), wide.end());
  Bytes data(3 + sizeof(double) * wide.size(), 7);
  std::memcpy(&data[3], wide.data(), data.size() - 3);
  put("model",
      safetensors_header(object({member("ids", "U8", "3", 0, 3), member("wide", "F64", "700,100", 3, data.size())})),
      data);
  std::vector<float> back(wide.size());
  for (mf::FileOptions way : ways()) {
    if (way.route != mf::Route::none) continue;
    way.dtype = mf::dtype::float32;
    const mf::Tensors tensors = mf::load(stream, "model", way);
    EXPECT_EQ(tensors.at("ids").dtype(), mf::dtype::uint8);
    EXPECT_EQ(download(stream, tensors.at("wide").buffer<float>()), expected);

    const mf::Tensor into =
        mf::Tensor(stream.allocate<float>(wide.size()), mf::Layout::dense(mf::dtype::float32, {100, 700})).transpose();
    const mf::TensorFile file("model");
    EXPECT_FAILS(size_mismatch, file.load(stream, {"wide", {}, into}, way), "wide", "float64");
    way.convert = true;
    file.load(stream, {"wide", {}, into}, way);
    stream.copy(into, back);
    EXPECT_EQ(back, expected);
  }
  EXPECT_FAILS(unsupported, mf::load(stream, "model", {.dtype = mf::dtype::int8}), "int8");
}
