// When a transfer on a stream that the application uses too waits for the driver.
#include "cuda/native_fixture.hpp"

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
