// memferry while the application captures a CUDA graph. The double spoils a capture wherever a driver may.
#include <thread>

#include "cuda/native_fixture.hpp"

namespace {

using namespace kernels;

class GraphCapture : public CudaApplication {
 protected:
  /// Runs `meanwhile` in the middle of a capture, which must end well.
  void capture(CUstream on, CUstreamCaptureMode mode, const std::function<void()>& meanwhile) const {
    ASSERT_EQ(cuStreamBeginCapture(on, mode), CUDA_SUCCESS);
    set_word(on, own_words(), 1);
    EXPECT_NO_THROW(meanwhile());
    CUgraph graph = nullptr;
    ASSERT_EQ(cuStreamEndCapture(on, &graph), CUDA_SUCCESS);
    EXPECT_CUDA(cuGraphDestroy(graph));
  }
};

/// Every kind of call that a capture forbids, from opening a device to closing it.
void use_a_whole_device() {
  const mf::Device device = mf::Device::open("cuda:1");
  const mf::Stream stream = device.stream();
  const MappedPages pages(2 * page);
  const auto pinned = device.pin(pages.span(0, page));
  const auto import = device.import_host(pages.span(page));
  const auto buffer = upload(stream, ramp(mib / 4));
  const mf::Event start = stream.record({.timed = true});
  stream.fill(device.allocate<Word>(1, mf::Memory::shared), 0);
  stream.copy(buffer.as<Byte>().first(page), pinned);
  stream.copy(pinned, import);
  stream.launch(coordinates(), 1, Box{}, buffer);
  stream.call([] {});
  const mf::Event end = stream.record({.timed = true});
  while (!end.ready()) std::this_thread::yield();
  EXPECT_GE(end.elapsed_since(start).count(), 0);
  EXPECT_EQ(stream.map_read(buffer.first(8))[7], 7U);
  EXPECT_EQ(download(stream, buffer), ramp(mib / 4));
  stream.sync();
  device.trim();
}

TEST_F(GraphCapture, SurvivesOurCallsOnOtherStreamsAndThreads) {
  const auto work = [&] {
    use_a_whole_device();
    EXPECT_EQ(download(stream, upload(stream, ramp(n))), ramp(n));
    device.trim();
  };
  capture(own_stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, work);
  capture(own_stream, CU_STREAM_CAPTURE_MODE_GLOBAL, [&] { std::jthread(work).join(); });

  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  EXPECT_CUDA(cuThreadExchangeStreamCaptureMode(&mode));
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL) << "the thread's own mode was not put back";
}

TEST_F(GraphCapture, MakesItsOwnStreamRefuseWorkUntilItEnds) {
  const auto buffer = device.allocate<Word>(n);
  const auto pinned = device.allocate<Word>(n, mf::Memory::pinned);
  for (const mf::Stream& ours : {stream, mf::cuda::adopt_stream(device, own_stream)}) {
    CUstream native = mf::cuda::stream(ours);
    ours.fill(buffer, 5);
    capture(native, CU_STREAM_CAPTURE_MODE_GLOBAL, [&] {
      EXPECT_FAILS(misuse, mf::cuda::adopt_stream(device, native), "graph capture");
      EXPECT_FAILS(misuse, ours.fill(buffer, 0), "graph capture");
      EXPECT_FAILS(misuse, ours.copy(Words(n), buffer), "graph capture");
      EXPECT_FAILS(misuse, ours.copy(pinned, buffer), "graph capture");
      EXPECT_FAILS(misuse, download(ours, buffer), "graph capture");
      EXPECT_FAILS(misuse, ours.map(buffer), "graph capture");
      EXPECT_FAILS(misuse, ours.launch(coordinates(), 1, Box{}, buffer), "graph capture");
      EXPECT_FAILS(misuse, ours.call([] {}), "graph capture");
      EXPECT_FAILS(misuse, ours.record(), "graph capture");
      EXPECT_FAILS(misuse, ours.sync(), "graph capture");
      EXPECT_FAILS(misuse, ours.detach(), "graph capture");
    });
    EXPECT_EQ(download(ours, buffer), Words(n, 5));
  }
}

TEST_F(GraphCapture, OfABlockingStreamMakesTheLegacyStreamRefuseWork) {
  const mf::Stream legacy = mf::cuda::adopt_stream(device, nullptr);
  const auto buffer = upload(legacy, ramp(n));
  capture(own_stream, CU_STREAM_CAPTURE_MODE_GLOBAL, [&] { EXPECT_FAILS(misuse, legacy.fill(buffer, 0), "legacy"); });
  EXPECT_EQ(download(legacy, buffer), ramp(n));
}

TEST_F(GraphCapture, DoesNotStopOtherStreamsOverMemoryThatItsStreamLastUsed) {
  device.set_limits({.staging_bytes = mib});
  const mf::Stream adopted = mf::cuda::adopt_stream(device, own_stream);
  const Words words = ramp(mib / sizeof(Word));
  auto dropped_meanwhile = upload(adopted, words);
  adopted.fill(adopted.allocate<Word>(words.size()), 1);
  const auto reused = adopted.allocate<Word>(words.size());
  capture(own_stream, CU_STREAM_CAPTURE_MODE_GLOBAL, [&] {
    dropped_meanwhile = {};
    EXPECT_EQ(download(stream, upload(stream, words)), words);
    // Its first use elsewhere must follow the earlier owner's work, and no event can be recorded there now.
    EXPECT_FAILS(misuse, stream.copy(words, reused), "graph capture");
    device.trim();
  });
  stream.copy(words, reused);
  EXPECT_EQ(download(stream, reused), words);
  adopted.sync();
}

TEST_F(GraphCapture, ThatAStreamJoinsThroughAnEventTakesNoneOfOurWork) {
  const auto buffer = device.allocate<Word>(n);
  CUevent event = nullptr;
  EXPECT_CUDA(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  capture(own_stream, CU_STREAM_CAPTURE_MODE_GLOBAL, [&] {
    EXPECT_CUDA(cuEventRecord(event, own_stream));
    mf::cuda::wait(stream, event);
    EXPECT_FAILS(misuse, stream.fill(buffer, 0), "graph capture");
    EXPECT_FAILS(misuse, stream.sync(), "graph capture");
  });
  EXPECT_CUDA(cuEventDestroy(event));
  EXPECT_NO_THROW(stream.sync());
}

}  // namespace
