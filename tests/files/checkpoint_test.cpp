// Loads and saves in the background, a model that passes through a window, and writes in place.
#include "model_of.hpp"

class Checkpoints : public Models {
 protected:
  /// A stream of another device, which a test can stall.
  const mf::Stream held = mf::Device::open("sim:1").stream();
  void stall() { held.fill(held.allocate<Byte>(1), 0); }
};

TEST_F(Checkpoints, LoadInTheBackgroundInAnyLayoutAndType) {
  const std::vector<float> values{1, 2, 3, 4, 5, 6};
  const mf::Tensor matrix(device.borrow(values), mf::Layout::dense(mf::dtype::float32, {2, 3}));
  mf::save_safetensors(stream, "m", {{"a", matrix}, {"b", matrix}, {"c", matrix}});
  const mf::Tensor turned = stream.allocate(mf::Layout::dense(mf::dtype::float32, {3, 2}));
  const auto loading = mf::TensorFile("m").start_load_many(stream, {{"a", turned.transpose()}, {"b", {1, 1, 2}}, "c"},
                                                           {.dtype = mf::dtype::float64});
  const std::vector<mf::Tensor> tensors = loading.wait();
  EXPECT_EQ(download(stream, turned.buffer<float>()), (std::vector<float>{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(download(stream, tensors[1].buffer<double>()), (std::vector<double>{2, 3, 5, 6}));
  EXPECT_EQ(download(stream, tensors[2].buffer<double>()), (std::vector<double>{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(loading.progress().done, 64U);
}

TEST_F(Checkpoints, ALoadInTheBackgroundNoticesThatItsFileHasChanged) {
  mf::save_safetensors(stream, "m", upload(model_of(2, 100)));
  mf::sim::Hold hold(held);
  stall();
  const auto loading = mf::start_load(held, "m");
  mf::write_file(stream, "m", {device.borrow(std::span("x", 1))}, {.offset = 250});
  hold.release();
  EXPECT_FAILS(io, loading.wait(), "'m'", "changed");
}

TEST_F(Checkpoints, TiedDestinationsLoadIfTheFileAgrees) {
  Contents model = model_of(2, 600'000);
  model["same"] = model["t0"];
  model["t1"] = model["t0"];
  ++model["t1"].back();
  mf::save_safetensors(stream, "m", upload(model));
  const mf::TensorFile file("m");
  const mf::Tensor tied = tensor_of(Bytes(600'000), mf::dtype::uint8, {600'000});
  EXPECT_FAILS(overlap, file.load_many(stream, {{"t0", tied}, {"t1", tied}}), "'t0'", "'t1'", "other values");
  EXPECT_TRUE(same_bytes(bytes_of(tied), Bytes(600'000)));
  EXPECT_FAILS(overlap, file.start_load_many(stream, {{"t0", tied}, {"t1", tied}}).wait(), "other values");
  file.load_many(stream, {{"t0", tied}, {"same", tied}});
  EXPECT_TRUE(same_bytes(bytes_of(tied), model["t0"]));
}

TEST_F(Checkpoints, AModelPassesThroughAWindowOnADeviceThatItDoesNotFit) {
  const Contents model = model_of(12, mib);
  mf::save_safetensors(stream, "m", upload(model), {}, {.durable = false, .max_shard_bytes = 5 * mib});
  const mf::TensorFile file("m");
  const auto live = [&] { return device.stats().device.live; };
  const std::size_t before = live();
  for (const std::size_t window : {std::size_t{1}, 3 * mib, 9 * mib}) {
    std::size_t peak = 0;
    Contents found;
    for (const auto& [name, tensor] : file.iterate(stream, window)) {
      peak = std::max(peak, live() - before);
      found.emplace(name, bytes_of(tensor));
    }
    EXPECT_TRUE(found == model);
    EXPECT_TRUE(peak <= std::max(window, mib) && peak >= window / 2) << peak;
  }
  EXPECT_EQ(file.iterate(stream, {{"t3", {0, 1, 5}}, "t1"}).begin()->second.shape(), mf::Shape{5});
  EXPECT_FAILS(out_of_range, file.iterate(stream, {"t1", {"t3", {1, 0, 1}}}, 1), "'t3'");
  EXPECT_EQ(live(), before);

  const mf::Device small = held.device();
  const mf::Limits limits = small.limits();
  small.set_limits({.device_bytes = 6 * mib});
  EXPECT_FAILS(over_budget, file.load_all(held), "needs 12582912 bytes");
  EXPECT_EQ(std::ranges::distance(file.iterate(held)), 12);
  small.set_limits({.device_bytes = limits.device_bytes});
}

TEST_F(Checkpoints, ASaveInTheBackgroundHasTheValuesOfItsStart) {
  const Contents model = model_of(4, 300'000);
  for (const std::size_t shard_bytes : {0U, 700'000U}) {
    for (const std::size_t snapshot_bytes : {0U, 450'001U, 750'000U, 5'000'000U}) {
      mf::Tensors tensors = upload(model);
      const mf::Tensor turned = stream.allocate(mf::Layout::dense(mf::dtype::uint64, {150, 250})).transpose();
      stream.copy(tensors.at("t1").as_type(mf::dtype::uint64).reshape({250, 150}), turned);
      tensors.at("t1") = turned;
      const bool waits = snapshot_bytes % 2 == 0;
      const char* const path = shard_bytes == 0 ? "file" : "folder";
      const mf::Request save = mf::start_save_safetensors(stream, path, tensors, {},
                                                          {.durable = false,
                                                           .max_shard_bytes = shard_bytes,
                                                           .snapshot_bytes = snapshot_bytes,
                                                           .wait_for_snapshot = waits});
      if (!waits) save.wait_for_snapshot();
      for (const auto& [name, tensor] : tensors) stream.fill(tensor.buffer(), std::byte{0});
      EXPECT_EQ(save.wait().bytes, 1'200'000U);
      EXPECT_EQ(save.progress().done, 1'200'000U);
      EXPECT_TRUE(loaded(path) == model) << shard_bytes << ' ' << snapshot_bytes;
      fs::remove_all(path);
    }
  }
}

TEST_F(Checkpoints, SavesToOnePathFinishInTheirOrderAndHoldNoTensorMeanwhile) {
  const mf::Tensors first = upload(model_of(1, 100, 1));
  const mf::Tensors second = upload(model_of(1, 100, 2));
  stream.sync();
  mf::sim::Hold hold(held);
  stall();
  const mf::Request stalled = mf::start_save_safetensors(held, "m", first, {}, {.wait_for_snapshot = false});
  const mf::Request later = mf::start_save_safetensors(stream, "./m", second);
  second.at("t0").buffer<Byte>().wait();
  mf::start_save_npy(stream, "other", second.at("t0")).wait();
  const mf::Request unwanted = mf::start_save_safetensors(stream, "m", first);
  unwanted.cancel();
  EXPECT_FAILS(cancelled, unwanted.wait(), "'m'");
  EXPECT_FALSE(later.ready() || fs::exists("m"));
  hold.release();
  later.wait();
  EXPECT_TRUE(stalled.ready() && loaded("m") == contents_of(second));
}

TEST_F(Checkpoints, ASaveThatIsCancelledOrFailsLeavesTheOldModel) {
  const Contents old = model_of(3, 100, 1);
  const mf::FileOptions options{.max_shard_bytes = 1, .snapshot_bytes = 150, .wait_for_snapshot = false};
  static_cast<void>(mf::start_save_safetensors(stream, "m", upload(old), {}, options));
  const mf::Tensors tensors = upload(model_of(3, 100, 2));
  stream.sync();
  const auto start = [&](const mf::Stream& on) { return mf::start_save_safetensors(on, "m", tensors, {}, options); };
  {
    const mf::sim::Hold hold(held);
    stall();
    const mf::Request save = start(held);
    save.cancel();
    EXPECT_FAILS(cancelled, save.wait_for_snapshot(), "'m'");
  }
  const mf::Stream failing = held.device().stream();
  {
    const mf::sim::Hold hold(failing);
    failing.call([] { throw std::runtime_error("the step before"); });
    static_cast<void>(start(failing));
  }
  EXPECT_THROW(failing.sync(), mf::Error);
  EXPECT_TRUE(loaded("m") == old);
  EXPECT_EQ(std::distance(fs::directory_iterator("m"), fs::directory_iterator()), 4);
}

TEST_F(Checkpoints, AWriteInPlaceKeepsTheOtherBytes) {
  const Bytes block = random_bytes(5 * mib + 11);
  const mf::Buffer<Byte> buffer = tensor_of(block, mf::dtype::uint8, {block.size()}).buffer<Byte>();
  for (mf::FileOptions way : ways()) {
    Bytes expected(6 * mib, 7);
    put("data", "", expected);
    way.durable = false;
    for (const std::size_t offset : {std::size_t{4099}, 7 * mib}) {
      way.offset = offset;
      const std::vector<mf::FilePart> parts{buffer.first(5), buffer.drop_front(5)};
      offset % 2 == 0 ? mf::write_file(stream, "data", parts, way)
                      : mf::start_write_file(stream, "data", parts, way).wait();
      expected.resize(std::max(expected.size(), offset + block.size()));
      std::ranges::copy(block, &expected[offset]);
    }
    EXPECT_TRUE(same_bytes(contents("data"), expected));
  }
  mf::write_file(stream, "new", {buffer.first(1)}, {.offset = 2});
  EXPECT_EQ(contents("new"), (Bytes{0, 0, block[0]}));
  EXPECT_FAILS(out_of_range, mf::write_file(stream, "new", {buffer}, {.offset = SIZE_MAX}), "offset");
}

TEST_F(Checkpoints, TheManualsSample) {
  const mf::Tensors weights = upload(model_of(3, 100));
  std::size_t seen = 0;
  const auto use = [&](const std::string&, const mf::Tensor&) { ++seen; };

  const mf::Request saving =
      mf::start_save_safetensors(stream, "step-100", weights, {}, {.max_shard_bytes = 5UL << 30});
  // The weights may be changed from here on.
  saving.wait();

  const auto loading = mf::start_load(stream, "step-100");
  const mf::Tensors again = loading.wait();

  for (const auto& [name, tensor] : mf::TensorFile("step-100").iterate(stream, 1UL << 30)) use(name, tensor);
  EXPECT_TRUE(contents_of(again) == contents_of(weights) && seen == 3);
}
