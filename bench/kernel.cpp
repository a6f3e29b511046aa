// Kernels through memferry, beside the plain OpenCL calls in the same context.
#include "run.hpp"

#ifdef BENCH_WITH_OPENCL
#include <memferry/allocators.hpp>

#include "plain_opencl.hpp"

namespace bench {
namespace {

using ImportableWords = std::vector<std::uint32_t, mf::ImportAllocator<std::uint32_t>>;

constexpr const char* source = "kernel void add(global uint* words, uint step) { words[get_global_id(0)] += step; }";
constexpr cl_uint step = 3;

class PlainOpencl : public PlainQueue {
 public:
  explicit PlainOpencl(const mf::Device& device) : PlainQueue(device) {
    const char* text = source;
    const auto program = create(clReleaseProgram, clCreateProgramWithSource, context(), 1U, &text, nullptr);
    check(clBuildProgram(program.get(), 0, nullptr, nullptr, nullptr, nullptr));
    kernel_ = create(clReleaseKernel, clCreateKernel, program.get(), "add");
  }

  void launch(cl_mem buffer, std::size_t items) const {
    check(clSetKernelArg(kernel_.get(), 0, sizeof(cl_mem), &buffer));
    check(clSetKernelArg(kernel_.get(), 1, sizeof step, &step));
    check(clEnqueueNDRangeKernel(get(), kernel_.get(), 1, nullptr, &items, nullptr, 0, nullptr, nullptr));
  }
  void read_back(cl_mem from, std::span<std::byte> to) const {
    read(from, to);
    finish();
  }

 private:
  Owned<cl_kernel> kernel_{nullptr, clReleaseKernel};
};

/// Random words, and how often the kernel has run over them.
struct Data {
  Data(const mf::Device& device, std::size_t count) : words(count, device) { randomise(words, 1); }

  void check() const {
    std::vector<cl_uint> first(words.size());
    randomise(first, 1);
    verify(std::ranges::equal(words, first, {}, {}, [this](cl_uint word) { return word + launches * step; }),
           "every launch has added to every word");
  }

  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(words)); }

  ImportableWords words;
  cl_uint launches = 0;
};

void measure_launches(const Run& run, const mf::Device& device, const mf::Kernel& add, const PlainOpencl& plain) {
  constexpr std::size_t items = 64;
  const std::size_t batch = run.scaled(1000, 10);
  const mf::Stream stream = device.stream();
  Data ours(device, items);
  Data theirs(device, items);
  const auto our_buffer = device.allocate<cl_uint>(items);
  const auto their_buffer = plain.buffer_of(theirs.bytes());
  stream.copy(ours.words, our_buffer);

  // Up to the end of the batch, so that work left to the driver's threads counts too.
  const auto sampler = [&](Data& data, auto launch, auto finish) -> sampling::Sampler {
    const auto timed = sampling::looped([=, &data] {
      for (std::size_t i = 0; i < batch; ++i, ++data.launches) launch();
      finish();
    });
    return [batch, sample = timed] { return sample() / static_cast<double>(batch); };
  };
  const auto seconds =
      sampling::interleave({sampler(
                                ours, [&] { stream.launch(add, items, our_buffer, step); }, [&] { stream.sync(); }),
                            sampler(
                                theirs, [&] { plain.launch(their_buffer.get(), items); }, [&] { plain.finish(); })},
                           3 * run.rounds());
  stream.copy(our_buffer, ours.words);
  plain.read_back(their_buffer.get(), theirs.bytes());
  ours.check();
  theirs.check();
  run.compare("one launch", {"memferry", seconds[0]}, {"plain calls", seconds[1]}, cost_within(1.1));
}

void measure_round_trip(const Run& run, const mf::Device& device, const mf::Kernel& add, const PlainOpencl& plain) {
  const std::size_t bytes = run.scaled(256 * mib, mib);
  const std::size_t items = bytes / sizeof(cl_uint);
  const std::string work = size_name(bytes) + " round trip, imported";
  Data ours(device, items);
  if (const auto refusal = device.check_import(ours.words)) return skip(work, refusal->message);
  Data alone(device, items);
  Data copied(device, items);
  const mf::Stream stream = device.stream();
  const auto import = device.import_host(ours.words);
  const auto resident = plain.buffer_of(alone.bytes());
  const auto twin = plain.buffer_of(copied.bytes());

  const auto through_import = [&] {
    stream.publish(import);
    stream.launch(add, items, import, step);
    stream.fetch(import);
    stream.sync();
    ++ours.launches;
  };
  const auto kernel_alone = [&] {
    plain.launch(resident.get(), items);
    plain.finish();
    ++alone.launches;
  };
  const auto through_copies = [&] {
    plain.write(copied.bytes(), twin.get());
    plain.launch(twin.get(), items);
    plain.read_back(twin.get(), copied.bytes());
    ++copied.launches;
  };
  const auto seconds = sampling::interleave(
      {sampling::looped(through_import), sampling::looped(kernel_alone), sampling::looped(through_copies)},
      run.rounds());
  plain.read_back(resident.get(), alone.bytes());
  for (const Data* data : {&ours, &alone, &copied}) data->check();
  run.compare(work, {"memferry", seconds[0]}, {"the kernel alone", seconds[1]}, cost_within(1.1));
  run.compare(work, {"memferry", seconds[0]}, {"write, kernel, read", seconds[2]}, speedup_of(4));
}

}  // namespace
}  // namespace bench
#endif

void bench::kernel_group(Run& run) {
  const mf::Device device = mf::Device::open(run.device());
  run.begin("Kernels", device);
#ifdef BENCH_WITH_OPENCL
  if (device.info().backend != mf::Backend::opencl) return skip("all", "the peer is OpenCL; pass --device opencl");
  const mf::Kernel add({.name = "add", .opencl = source});
  const PlainOpencl plain(device);
  measure_launches(run, device, add, plain);
  measure_round_trip(run, device, add, plain);
#else
  skip("all", "OpenCL's headers and library were not found at build time");
#endif
}
