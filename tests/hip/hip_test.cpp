// memferry beside an application's own HIP calls: what differs from CUDA, whose tests cover the code that they share.
#include <elf.h>

#include <memferry/interop/hip.hpp>

#include "conformance/kernels.hpp"
#include "cuda_double/control.hpp"

#define EXPECT_HIP(call) EXPECT_EQ((call), hipSuccess)

extern "C" const char* fill_from_c(mfy_device* device, hipStream_t own_stream, void* memory);

namespace {

using namespace kernels;
constexpr Word n = 64;

class HipApplication : public OpenDevice {
 protected:
  HipApplication() : OpenDevice("hip:0") {
    EXPECT_HIP(hipStreamCreateWithFlags(&own_stream, hipStreamDefault));
    EXPECT_HIP(hipMalloc(&own_words, n * sizeof(Word)));
  }
  ~HipApplication() override {
    cuda_double_reset();
    EXPECT_HIP(hipGetLastError());
    EXPECT_HIP(hipStreamDestroy(own_stream));
    EXPECT_HIP(hipFree(own_words));
    stream = {};
    device = {};
    EXPECT_EQ(cuda_double_take_violations(), 0U);
  }

  /// The double runs this only when somebody waits for it.
  static void set_word(hipStream_t on, Word* address, int word) { EXPECT_HIP(hipMemsetD32Async(address, word, 1, on)); }

  hipStream_t own_stream = nullptr;
  Word* own_words = nullptr;
};

TEST_F(HipApplication, WorkOnAHandedOutOrAdoptedStreamIsOrderedWithOurs) {
  for (const mf::Stream& ours :
       {stream, mf::hip::adopt_stream(device, own_stream), mf::hip::adopt_stream(device, nullptr),
        mf::hip::adopt_stream(device, hipStreamLegacy), mf::hip::adopt_stream(device, hipStreamPerThread)}) {
    for (const mf::Memory memory : {mf::Memory::device, mf::Memory::shared, mf::Memory::pinned}) {
      const auto word = device.allocate<Word>(n, memory).slice(3, 1);
      ours.fill(word, 1);
      set_word(mf::hip::stream(ours), mf::hip::pointer(ours, word), 2);
      EXPECT_EQ(download(ours, word), Words{2});
    }
  }
}

TEST_F(HipApplication, EventsOrderWorkBothWays) {
  const auto word = mf::hip::adopt_buffer(device, own_words, 1);
  stream.fill(word, 1);
  EXPECT_HIP(hipStreamWaitEvent(own_stream, mf::hip::event(stream.record()), 0));
  set_word(own_stream, own_words, 2);
  hipEvent_t done = nullptr;
  EXPECT_HIP(hipEventCreateWithFlags(&done, hipEventDisableTiming));
  EXPECT_HIP(hipEventRecord(done, own_stream));
  const mf::Stream other = device.stream();
  mf::hip::wait(other, done);
  EXPECT_HIP(hipEventDestroy(done));
  EXPECT_EQ(download(other, word), Words{2});
}

TEST_F(HipApplication, EventsAreNotTouchedOnceTheirStreamIsDestroyed) {
  for (const bool is_adopted : {true, false}) {
    hipStream_t native = nullptr;
    EXPECT_HIP(hipStreamCreateWithFlags(&native, hipStreamNonBlocking));
    mf::Stream brief = is_adopted ? mf::hip::adopt_stream(device, native) : device.stream();
    const mf::Event start = brief.record({.timed = true});
    const auto buffer = upload(brief, ramp(n));
    const mf::Event end = brief.record({.timed = true});
    if (!is_adopted) brief.detach();
    brief = {};
    EXPECT_HIP(hipStreamDestroy(native));
    stream.wait(end);
    EXPECT_GE(end.elapsed_since(start).count(), 0);
    EXPECT_EQ(download(stream, buffer), ramp(n));
  }
}

TEST_F(HipApplication, AdoptedMemoryMayLieInSeveralMappings) {
  // The double puts these side by side.
  std::array<Word*, 2> parts{};
  for (Word*& part : parts) EXPECT_HIP(hipMalloc(&part, mib));
  ASSERT_EQ(parts[0] + mib / sizeof(Word), parts[1]);
  auto across = mf::hip::adopt_buffer(device, parts[1] - 5, n);
  stream.fill(across, 0x01020304);
  stream.copy(across, mf::hip::adopt_buffer(device, own_words, n));
  EXPECT_EQ(download(stream, across), Words(n, 0x01020304));
  EXPECT_EQ(download(stream, mf::hip::adopt_buffer(device, own_words, n)), Words(n, 0x01020304));
  across = {};
  for (Word* part : parts) EXPECT_HIP(hipFree(part));
}

TEST_F(HipApplication, IsUsableFromC) {
  EXPECT_STREQ(fill_from_c(device.c_handle(), own_stream, own_words), "");
  EXPECT_EQ(download(stream, mf::hip::adopt_buffer(device, own_words, 1)), Words{7});
}

TEST_F(HipApplication, TheCallersDeviceStaysCurrent) {
  const mf::Device second = mf::Device::open("hip:1");
  const mf::Stream there = second.stream();
  const auto copied = second.allocate<Word>(n);
  const auto first = upload(stream, ramp(n));
  there.wait(stream.record());
  there.copy(first, copied);
  EXPECT_EQ(download(there, copied), ramp(n));
  EXPECT_EQ(mf::hip::device_id(second), 1);
  int current = -1;
  EXPECT_HIP(hipGetDevice(&current));
  EXPECT_EQ(current, 0);
  EXPECT_FAILS(invalid_argument, mf::hip::adopt_buffer(second, own_words, n), "hip:0", "hip:1");
  EXPECT_FAILS(invalid_argument, mf::hip::adopt_stream(second, own_stream), "hip:1");
}

TEST_F(HipApplication, OurFailuresAreNotLeftForItsNextErrorCheck) {
  cuda_double_fail("cuMemAlloc", hipErrorOutOfMemory, 0, cuda_double_forever);
  EXPECT_FAILS(out_of_memory, device.allocate<Word>(mib));
  EXPECT_HIP(hipGetLastError());
}

TEST_F(HipApplication, AdoptsOnlyDeviceMemoryAndKnowsSizesPastFourGibibytes) {
  Words on_host(n);
  EXPECT_FAILS(invalid_argument, mf::hip::adopt_buffer(device, on_host.data(), n), "not HIP device memory");
  Byte* large = nullptr;
  EXPECT_HIP(hipMalloc(&large, 4 * gib + page));
  EXPECT_EQ(mf::hip::adopt_buffer(device, large, 4 * gib + page).size(), 4 * gib + page);
  EXPECT_FAILS(out_of_range, mf::hip::adopt_buffer(device, large, 6 * gib));
  EXPECT_HIP(hipFree(large));
}

TEST_F(HipApplication, ItsRegistrationsAreUsedAndNeverRepeated) {
  const MappedPages pages(4 * page);
  const Bytes data = random_bytes(4 * page);
  std::ranges::copy(data, pages.span().begin());
  const auto buffer = device.allocate<Byte>(4 * page);
  for (const std::size_t offset : {std::size_t{0}, page, 3 * page}) {
    EXPECT_HIP(hipHostRegister(pages.span(offset).data(), page, hipHostRegisterDefault));
    stream.fill(buffer, 0);
    stream.copy(pages.span(), buffer);
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
    EXPECT_TRUE(device.pin(pages.span(offset, page)).locked());
    stream.fill(buffer, 0);
    stream.copy(device.pin(pages.span()), buffer);
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
    stream.sync();
    EXPECT_EQ(cuda_double_take_violations(), 0U) << offset;
    EXPECT_HIP(hipHostUnregister(pages.span(offset).data()));
  }
}

TEST_F(HipApplication, ImportsShareOnAnApuAndHaveATwinOnACard) {
  const MappedPages pages(page);
  EXPECT_EQ(device.import_host(pages.span(), {.sharing = mf::Sharing::prefer}).zero_copy(),
            info.kind == mf::DeviceKind::integrated_gpu);
}

TEST_F(HipApplication, ItsCaptureSurvivesOurEarlierEventsOfThatStream) {
  const mf::Stream adopted = mf::hip::adopt_stream(device, own_stream);
  auto dropped_meanwhile = upload(adopted, ramp(mib));
  const mf::Event earlier = adopted.record();
  EXPECT_HIP(hipStreamBeginCapture(own_stream, hipStreamCaptureModeGlobal));
  set_word(own_stream, own_words, 1);
  EXPECT_FAILS(misuse, earlier.wait(), "graph capture");
  EXPECT_FAILS(misuse, stream.wait(earlier), "graph capture");
  dropped_meanwhile = {};
  stream.fill(stream.allocate<Word>(n), 0);
  stream.sync();
  EXPECT_EQ(download(stream, upload(stream, ramp(n))), ramp(n));
  hipGraph_t graph = nullptr;
  EXPECT_HIP(hipStreamEndCapture(own_stream, &graph));
  EXPECT_HIP(hipGraphDestroy(graph));
  EXPECT_NO_THROW(earlier.wait());
}

TEST_F(HipApplication, ALaunchIsCheckedAgainstTheCodeObjectAndTheDevice) {
  EXPECT_FAILS(invalid_argument, stream.launch(coordinates(), 1, Box{}), "takes 2 arguments");
  EXPECT_FAILS(invalid_argument, stream.launch(coordinates(), 1, Word{}, mf::Buffer<Word>()), "argument 0", "12");
  EXPECT_FAILS(invalid_argument,
               stream.launch(coordinates(), mf::Grid(2048).in_groups_of(2048), Box{}, mf::Buffer<Word>()),
               "cannot run");
  EXPECT_FAILS(invalid_argument, stream.launch(coordinates(), 4 * gib + 1, Box{}, mf::Buffer<Word>()), "cannot run");
  EXPECT_FAILS(invalid_argument, stream.launch(reverse_groups(), 1, mf::LocalMemory{65 * kib}, mf::Buffer<Word>()),
               "local memory");
  EXPECT_NO_THROW(stream.sync());
}

TEST_F(HipApplication, ACodeObjectThatIsCutShortNeverReachesTheRuntime) {
  Elf64_Ehdr header{};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_shoff = mib;
  const std::uint64_t before = cuda_double_calls("cuModuleLoadDataEx");
  for (const std::string& code :
       {std::string(ELFMAG), std::string(reinterpret_cast<const char*>(&header), sizeof header),
        std::string("__CLANG_OFFLOAD_BUNDLE__") + std::string(32, '\1')}) {
    EXPECT_FAILS(invalid_argument, device.build(mf::Kernel({.name = "short", .hip = code})), "'short'", "cut short");
  }
  EXPECT_EQ(cuda_double_calls("cuModuleLoadDataEx"), before);
}

}  // namespace
