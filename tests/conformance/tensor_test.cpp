#include <memferry/interop/dlpack.hpp>

#include "support/fixtures.hpp"

/// As the specification lays it out.
struct DLManagedTensorVersioned {
  std::uint32_t major, minor;
  void* context;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  void* data;
  std::int32_t device_type, device_id, rank;
  mfy_dtype dtype;
  std::int64_t *shape, *strides;
  std::uint64_t byte_offset;
};

namespace {

using Ints = std::vector<int>;
using Frame = std::vector<int, mf::ImportAllocator<int>>;

class Tensors : public EveryDevice {
 protected:
  Ints elements(const mf::Tensor& tensor) const {
    Ints all(tensor.layout().size());
    stream.copy(tensor, all);
    return all;
  }
  /// 0, 1, 2, ... in two rows of three.
  mf::Tensor counting(mf::Memory memory = mf::Memory::device) const {
    mf::Tensor tensor = device.allocate(mf::Layout::dense(mf::dtype::int32, {2, 3}), memory);
    stream.copy(Ints{0, 1, 2, 3, 4, 5}, tensor);
    return tensor;
  }
  Frame frame(int first) const {
    Frame made(16, device);
    std::iota(made.begin(), made.end(), first);
    return made;
  }

  const mf::Layout padded = mf::Layout::padded(mf::dtype::int32, {2, 2}, {{1, 1}, {1, 1}});
};

}  // namespace

TEST_F(Tensors, ViewsShareStorage) {
  const mf::Tensor tensor = counting();
  EXPECT_EQ(elements(tensor.transpose()), (Ints{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(elements(tensor.reverse(1).slice(1, 0, 2, 2)), (Ints{2, 0, 5, 3}));
  stream.copy(Ints{7}, tensor.select(0, 1).select(0, 2));
  stream.copy(Ints{}, tensor.slice(0, 2, 0));
  EXPECT_EQ(elements(tensor), (Ints{0, 1, 2, 3, 4, 7}));
  EXPECT_FAILS(out_of_range, tensor.view(mf::Layout::dense(mf::dtype::int32, {7})), "28", "24");
  EXPECT_FAILS(size_mismatch, tensor.buffer<float>(), "int32", "float32");
  EXPECT_TRUE(elements(device.allocate(mf::Layout::dense(mf::dtype::int32, {4, 0}))).empty());
}

TEST_F(Tensors, AMappingFollowsTheLayoutAndKeepsTheGaps) {
  for (const mf::Memory memory : memories()) {
    const mf::Tensor tensor = counting(memory);
    try {
      const auto view = stream.map_overwrite<int>(tensor.slice(1, 2, 2, -2));
      for (const int i : {0, 1, 2, 3}) view(i / 2, i % 2) = 10 + i;
      EXPECT_FAILS(out_of_range, view(0, 2), "axis 1");
      EXPECT_FAILS(invalid_argument, view(0), "2 indices");
      throw std::exception();
    } catch (const std::exception&) {
      EXPECT_EQ(elements(tensor), (Ints{11, 1, 10, 13, 4, 12}));
    }
    EXPECT_EQ(stream.map_read<int>(tensor.select(0, 1).select(0, 1))(), 4);
  }
}

TEST_F(Tensors, EachBindingShowsItsOwnFrameToEveryView) {
  for (const mf::Sharing sharing : {mf::Sharing::prefer, mf::Sharing::never}) {
    Frame first = frame(0);
    Frame second = frame(100);
    const mf::Tensor tensor(padded);
    const mf::Tensor row = tensor.select(0, 1);
    EXPECT_FAILS(invalid_argument, elements(row), "bind it first");
    stream.bind(tensor, first, {.sharing = sharing});
    const mf::Tensor kept = device.allocate(mf::Layout::dense(mf::dtype::int32, {2, 2}));
    stream.copy(tensor, kept);
    stream.bind(tensor, second, {.sharing = sharing});
    EXPECT_EQ(elements(row), (Ints{109, 110}));
    EXPECT_EQ(elements(kept), (Ints{5, 6, 9, 10}));

    second[9] = -1;
    stream.bind(tensor, second, {.sharing = sharing});
    EXPECT_EQ(elements(row), (Ints{-1, 110}));
    stream.copy(Ints{1, 2}, row);
    stream.fetch(tensor);
    stream.sync();
    EXPECT_EQ(Ints(second.begin() + 8, second.begin() + 12), (Ints{108, 1, 2, 111}));
  }
}

TEST_F(Tensors, BindingBackToLiveImportsAllocatesNothing) {
  std::array frames{frame(0), frame(100)};
  const mf::ImportOptions twin{.sharing = mf::Sharing::never};
  const std::array imports{device.import_host(frames[0], twin), device.import_host(frames[1], twin)};
  device.set_limits({.cached_bytes = 0});
  const mf::MemoryStats before = device.stats().device;
  const mf::Tensor tensor(padded);
  const auto owner = std::make_shared<int>();
  for (std::size_t i = 0; i < 6; ++i) {
    frames[i % 2][5] = static_cast<int>(i);
    stream.bind(tensor, frames[i % 2], {.sharing = mf::Sharing::never, .owner = owner});
    EXPECT_EQ(elements(tensor)[0], i);
    EXPECT_EQ(device.stats().device, before);
  }
  stream.sync();
  EXPECT_EQ(owner.use_count(), 2);
}

TEST_F(Tensors, ARefusedBindingLeavesTheOldOne) {
  Frame first = frame(0);
  Frame second = frame(100);
  const mf::ImportOptions prefer{.sharing = mf::Sharing::prefer};
  const mf::Tensor tensor(padded);
  stream.bind(tensor, first, prefer);
  EXPECT_FAILS(size_mismatch, stream.bind(tensor, std::span(second).first(4), prefer), "64 bytes", "16 bytes");
  {
    const auto view = stream.map_read<int>(tensor.select(0, 0));
    EXPECT_EQ(&view(0), &first[5]);
    EXPECT_FAILS(busy, stream.bind(tensor, second, prefer), "mapped");
    EXPECT_FAILS(busy, tensor.unbind(), "mapped");
  }
  EXPECT_EQ(elements(tensor), (Ints{5, 6, 9, 10}));
  tensor.unbind();
  EXPECT_FALSE(device.find_import(first));
}

TEST_F(Tensors, AnUnboundOneGivesNoBuffer) {
  const mf::Tensor tensor(padded);
  EXPECT_FAILS(invalid_argument, tensor.buffer<int>(), "bind it first");
  EXPECT_FAILS(invalid_argument, stream.fetch(tensor), "bind it first");
  EXPECT_FALSE(tensor.zero_copy());
}

TEST_F(Tensors, BindingLeavesTheRestOfLongerMemoryAlone) {
  Frame home(4096, 5, device);
  const mf::Tensor tensor(padded);
  const mf::ImportOptions twin{.sharing = mf::Sharing::never};
  stream.bind(tensor, home, twin);
  EXPECT_EQ(download(stream, device.import_host(std::span(home).last(2), twin)), (Ints{5, 5}));
}

TEST_F(Tensors, BindingConstMemoryIsReadOnlyAlsoInsideAWritableImport) {
  Frame home = frame(0);
  const mf::ImportOptions prefer{.sharing = mf::Sharing::prefer};
  const auto import = device.import_host(home, prefer);
  const mf::Tensor tensor(padded);
  stream.bind(tensor, std::as_const(home), prefer);
  EXPECT_TRUE(tensor.read_only());
  EXPECT_FAILS(read_only, stream.copy(Ints(4), tensor));
  stream.bind(tensor, home, prefer);
  EXPECT_FALSE(tensor.read_only());
}

TEST_F(Tensors, ABindingThatOverlapsThePresentOneSaysWhatToDo) {
  Frame home(32, 5, device);
  const mf::Tensor tensor(padded);
  const mf::ImportOptions twin{.sharing = mf::Sharing::never};
  stream.bind(tensor, home, twin);
  EXPECT_FAILS(import_refused, stream.bind(tensor, std::span(home).subspan(4), twin), "unbind it first");
  tensor.unbind();
  EXPECT_NO_THROW(stream.bind(tensor, std::span(home).subspan(4), twin));
}

TEST_F(Tensors, CopiesWithTheirOwnHomeAndMappingsSynchroniseOnlyTheirElements) {
  if (info.backend == mf::Backend::sim) mf::sim::configure(device, {.sharing = mf::sim::Sharing::private_copy});
  const std::vector<mf::Piece> pieces{{5, 5, 2}, {9, 9, 2}};
  const std::array<std::function<void(const mf::Tensor&, Frame&)>, 3> ways{
      [&](const mf::Tensor& tensor, Frame& home) { stream.copy(tensor, mf::HostTensor(home, padded)); },
      [&](const mf::Tensor& tensor, Frame& home) { stream.copy_pieces(tensor.buffer<int>(), home, pieces); },
      [&](const mf::Tensor& tensor, Frame&) { stream.map<int>(tensor.reverse(0)).unmap(); }};
  for (const mf::Sharing sharing : {mf::Sharing::prefer, mf::Sharing::never}) {
    for (const auto& fetch : ways) {
      Frame home = frame(0);
      const mf::Tensor tensor(padded);
      stream.bind(tensor, home, {.sharing = sharing});
      stream.copy(Ints{1, 2, 3, 4}, tensor);
      stream.sync();
      home[7] = -1;
      fetch(tensor, home);
      stream.sync();
      EXPECT_EQ(Ints(home.begin() + 5, home.begin() + 11), (Ints{1, 2, -1, 8, 3, 4}));
      home[9] = 7;
      stream.copy_pieces(home, tensor.buffer<int>(), pieces);
      EXPECT_EQ(elements(tensor), (Ints{1, 2, 7, 4}));
      EXPECT_FAILS(overlap, stream.copy(tensor, mf::HostTensor(home, padded.transpose())), "overlap");
    }
  }
}

TEST_F(Tensors, AReadOnlyImportIsNotFetchedByAStridedCopy) {
  Frame home = frame(0);
  const mf::Tensor tensor(padded);
  stream.bind(tensor, std::as_const(home), {.sharing = mf::Sharing::never});
  EXPECT_FAILS(read_only, stream.copy(tensor, mf::HostTensor(home, padded)));
}

TEST_F(Tensors, DlpackRoundTripsShareTheStorage) {
  for (const mf::Memory memory : memories()) {
    for (const bool native : {false, true}) {
      mf::Tensor tensor = counting(memory);
      DLManagedTensorVersioned* const exported =
          mf::dlpack::export_tensor(stream, tensor.reverse(1), {.native = native});
      EXPECT_TRUE(exported->major == 1 && exported->rank == 2 && exported->flags == 0 && exported->dtype.bits == 32);
      EXPECT_TRUE(exported->shape[1] == 3 && exported->strides[0] == 3 && exported->strides[1] == -1);
      EXPECT_EQ(exported->device_type, mf::dlpack::device_of(stream, tensor, {.native = native}).first);
      EXPECT_EQ(exported->byte_offset, exported->device_type == 4 ? 8U : 0U);
      if (exported->device_type == 1) {
        EXPECT_EQ(*static_cast<int*>(exported->data), 2);
      }
      stream.copy(Ints{9}, tensor.select(0, 0).select(0, 0));
      tensor = mf::dlpack::import_tensor(device, exported);
      EXPECT_EQ(elements(tensor), (Ints{2, 1, 9, 5, 4, 3}));
    }
  }
  stream.sync();
  EXPECT_EQ(device.stats().device.live + device.stats().pinned.live, 0U);
}

TEST_F(Tensors, AnEmptyExportIsOnTheDeviceThatAFullOneIs) {
  const mf::Tensor empty = device.allocate(mf::Layout::dense(mf::dtype::int32, {0, 3}));
  for (const bool native : {false, true}) {
    const auto full = mf::dlpack::device_of(stream, counting(), {.native = native});
    DLManagedTensorVersioned* const exported = mf::dlpack::export_tensor(stream, empty, {.native = native});
    EXPECT_EQ(mf::dlpack::device_of(stream, empty, {.native = native}), full);
    EXPECT_EQ(std::pair(exported->device_type, exported->device_id), full);
    EXPECT_EQ(exported->data, nullptr);
    EXPECT_EQ(mf::dlpack::import_tensor(device, exported).shape(), empty.shape());
  }
}

TEST_F(Tensors, AProducersDeleterIsCalledOnceAndOnlyAfterASuccess) {
  Ints data{0, 1, 2, 3, 4, 5, 6};
  std::array<std::int64_t, 2> shape{2, 3};
  int deletions = 0;
  const auto deleter = [](DLManagedTensorVersioned* self) { ++*static_cast<int*>(self->context); };
  DLManagedTensorVersioned managed{
      2, 0, &deletions, deleter, 1, data.data(), 1, 0, 2, mf::dtype::int32.c_handle(), shape.data(), nullptr, 4};
  EXPECT_FAILS(unsupported, mf::dlpack::import_tensor(device, &managed), "version 2.0");
  managed.major = 1;
  managed.device_type = 7;
  EXPECT_FAILS(invalid_argument, mf::dlpack::import_tensor(device, &managed), "device type 7");
  managed.device_type = 1;
  {
    const mf::Tensor tensor = mf::dlpack::import_tensor(device, &managed);
    const mf::Tensor target = counting();
    stream.copy(tensor, target);
    EXPECT_EQ(elements(target), (Ints{1, 2, 3, 4, 5, 6}));
    EXPECT_FAILS(read_only, stream.copy(target, tensor), "read-only");
    EXPECT_EQ(deletions, 0);
  }
  stream.sync();
  EXPECT_EQ(deletions, 1);
  const mf::Tensor odd = device.allocate(mf::Layout::pitched(mf::dtype::int32, {2, 3}, 13));
  EXPECT_FAILS(unsupported, mf::dlpack::export_tensor(stream, odd), "axis 0", "13");
}

TEST_F(Tensors, AMappingOfSubByteRowsLeavesAnotherStreamsWritesBetweenThem) {
  const mf::Stream other = device.stream();
  const mf::Tensor whole = device.allocate(mf::Layout::dense(mf::dtype::float4_e2m1fn, {3, 4}));
  stream.fill(whole.buffer(), std::byte{0});
  stream.sync();
  const mf::Tensor twos = device.allocate(mf::Layout::dense(mf::dtype::float4_e2m1fn, {3, 2}));
  other.fill(twos.buffer(), std::byte{2});
  other.copy(twos, whole.slice(1, 0, 2));
  {
    const auto right = stream.map<std::byte>(whole.slice(1, 2, 2));
    other.sync();
    for (std::size_t row = 0; row < 3; ++row) right.data()[2 * row] = std::byte{1};
  }
  EXPECT_EQ(download(stream, whole.buffer().as<Byte>()), (Bytes{2, 1, 2, 1, 2, 1}));
}

TEST_F(Tensors, AMappingLeavesAnotherStreamsWritesInItsGaps) {
  const mf::Stream other = device.stream();
  const auto layout = mf::Layout::dense(mf::dtype::int32, {600});
  const mf::Tensor whole = device.allocate(layout);
  const mf::Tensor twos = device.allocate(mf::Layout::dense(mf::dtype::int32, {300}));
  stream.fill(whole.buffer<int>(), 0);
  stream.fill(twos.buffer<int>(), 2);
  stream.sync();
  other.copy(twos, whole.slice(0, 1, 300, 2));
  {
    const auto even = stream.map<int>(whole.slice(0, 0, 300, 2));
    other.sync();
    for (std::size_t i = 0; i < 300; ++i) even(i) = 1;
  }
  std::vector<int> expected(600, 1);
  for (std::size_t i = 1; i < 600; i += 2) expected[i] = 2;
  EXPECT_EQ(download(stream, whole.buffer<int>()), expected);
}
