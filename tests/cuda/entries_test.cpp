// How often a transfer enters the driver, and when it waits for it.
#include "cuda/native_fixture.hpp"

namespace {

class DriverEntries : public OpenDevice {
 protected:
  DriverEntries() : OpenDevice("cuda:0") {}

  /// All calls and the copies among them, once the ring and the events have been made.
  std::pair<std::uint64_t, std::uint64_t> entries_of(const std::function<void()>& work) const {
    const auto copies = [] { return cuda_double_calls("cuMemcpyHtoDAsync") + cuda_double_calls("cuMemcpyDtoHAsync"); };
    for (int i = 0; i < 3; ++i) {
      work();
      stream.sync();
    }
    const std::pair before{cuda_double_calls(nullptr), copies()};
    work();
    return {cuda_double_calls(nullptr) - before.first, copies() - before.second};
  }
};

}  // namespace

TEST_F(DriverEntries, AWholeSmallUploadTakesFiveAtMost) {
  const Bytes data = random_bytes(page);
  const auto buffer = device.allocate<Byte>(page);
  const auto [all, copies] = entries_of([&] { stream.copy(data, buffer); });
  std::cout << all << " entries\n";
  EXPECT_EQ(copies, 1U);
  EXPECT_LE(all, 5U);
}

TEST_F(DriverEntries, ASpanTakesSixAtMost) {
  Bytes data = random_bytes(32 * mib);
  const auto buffer = device.allocate<Byte>(data.size());
  for (const bool up : {true, false}) {
    const auto [all, spans] = entries_of([&] { up ? stream.copy(data, buffer) : stream.copy(buffer, data); });
    std::cout << all << " entries for " << spans << " spans " << (up ? "up" : "down") << '\n';
    EXPECT_GE(spans, 16U);
    EXPECT_LE(all, 6 * spans);
  }
}

using SharedStreams = CudaApplication;

TEST_F(SharedStreams, AnUploadWaitsForForeignWorkOnItsSourceUnlessThatIsReady) {
  const mf::Stream adopted = mf::cuda::adopt_stream(device, own_stream);
  const auto buffer = device.allocate<Word>(1);
  const auto source = device.allocate<Word>(1, mf::Memory::pinned);
  source.span()[0] = 1;
  set_word(own_stream, mf::cuda::pointer(adopted, source), 2);
  adopted.copy(source.span(), buffer);
  EXPECT_EQ(download(adopted, buffer), Words{2});

  cuda_double_hold_stream(own_stream);
  set_word(own_stream, own_words(), 0);
  adopted.copy(Words{3}, buffer, {.source_ready = true});
  cuda_double_release_stream(own_stream);
  EXPECT_EQ(download(adopted, buffer), Words{3});
}

TEST_F(SharedStreams, AReadySourceStillWaitsForOurOwnWritesToIt) {
  const mf::Stream adopted = mf::cuda::adopt_stream(device, own_stream);
  const auto buffer = device.allocate<Word>(1);
  const auto source = device.allocate<Word>(1, mf::Memory::pinned);
  source.span()[0] = 1;
  adopted.fill(source, 2);
  adopted.copy(source.span(), buffer, {.source_ready = true});
  EXPECT_EQ(download(adopted, buffer), Words{2});
}

TEST_F(SharedStreams, AStreamThatWasLentForAWhileIsPrivateAgain) {
  const auto buffer = device.allocate<Word>(1);
  void* queue = nullptr;
  ASSERT_EQ(mfy_stream_begin_native(stream.c_handle(), MFY_BACKEND_CUDA, &queue), MFY_OK);
  ASSERT_EQ(mfy_stream_end_native(stream.c_handle()), MFY_OK);
  stream.sync();
  cuda_double_hold_stream(queue);
  stream.fill(buffer, 1);
  stream.copy(Words{3}, buffer);
  cuda_double_release_stream(queue);
  EXPECT_EQ(download(stream, buffer), Words{3});
}

TEST_F(SharedStreams, ARequestBeginsAfterForeignWorkAndOutlivesADetach) {
  const mf::Stream adopted = mf::cuda::adopt_stream(device, own_stream);
  const auto word = device.allocate<Word>(1);
  Words seen{0};
  set_word(own_stream, mf::cuda::pointer(adopted, word), 7);
  const mf::Request request = adopted.start_copy(word, seen);
  adopted.detach();
  EXPECT_CUDA(cuStreamDestroy(std::exchange(own_stream, nullptr)));
  request.wait();
  EXPECT_EQ(seen, Words{7});
  EXPECT_THROW(adopted.start_copy(word, seen), mf::Error);
}
