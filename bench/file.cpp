// Files to the device: speed beside mmap and a plain write, host memory, and the cost of many tensors.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "run.hpp"

#ifdef BENCH_WITH_OPENCL
#include "plain_opencl.hpp"
#endif

namespace bench {
namespace {

using Words = std::vector<std::uint32_t>;

/// In TMPDIR, else in /var/tmp, which is on a disk more often than /tmp is.
class TemporaryFile {
 public:
  TemporaryFile() {
    const char* const folder = std::getenv("TMPDIR");
    path_ = std::string(folder ? folder : "/var/tmp").append("/memferry-bench-XXXXXX");
    const int made = mkstemp(path_.data());
    verify(made >= 0 && close(made) == 0, "a temporary file can be made");
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path_.c_str()); }

  const std::string& path() const { return path_; }
  bool is_on_disk() const {
    struct statfs system{};
    return statfs(path_.c_str(), &system) == 0 && system.f_type != TMPFS_MAGIC;
  }
  void drop_from_cache() const {
    const int file = open(path_.c_str(), O_RDONLY);
    verify(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0 && close(file) == 0, "the file leaves the page cache");
  }

 private:
  std::string path_;
};

/// From a line of /proc/self/status such as "VmRSS:  1234 kB".
std::size_t status_bytes(std::string_view label) {
  std::ifstream status("/proc/self/status");
  std::size_t count = 0;
  for (std::string word; status >> word;) {
    if (word == label && status >> count) return count * kib;
  }
  throw std::runtime_error("the system does not say how much memory is resident");
}

#ifdef BENCH_WITH_OPENCL
/// One sample of what a program without memferry does. `read_back` is filled after the timing.
double mmap_and_write(const mf::Device& device, const std::string& path, std::size_t bytes, Words* read_back) {
  const PlainQueue queue(device);
  Owned<cl_mem> buffer{nullptr, clReleaseMemObject};
  void* mapped = nullptr;
  const double seconds = sampling::seconds_of([&] {
    const int file = open(path.c_str(), O_RDONLY);
    verify(file >= 0, "the file opens");
    mapped = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file, 0);
    verify(close(file) == 0 && mapped != MAP_FAILED, "the file can be mapped");
    buffer = create(clReleaseMemObject, clCreateBuffer, queue.context(), cl_mem_flags{0}, bytes, nullptr);
    queue.write({static_cast<const std::byte*>(mapped), bytes}, buffer.get());
    queue.finish();
  });
  if (read_back) queue.read(buffer.get(), std::as_writable_bytes(std::span(*read_back)));
  queue.finish();
  munmap(mapped, bytes);
  return seconds;
}

void measure_beside_mmap(const Run& run, const mf::Device& device) {
  const std::size_t bytes = run.scaled(512 * mib, 4 * mib);
  const mf::Stream stream = device.stream();
  const TemporaryFile file;
  Words words(bytes / sizeof(std::uint32_t));
  randomise(words, 1);
  mf::write_file(stream, file.path(), {device.borrow(words)});

  // Neither side has memory cached.
  const auto read = [&](bool direct_io, Words* read_back) {
    device.trim();
    mf::Buffer<std::uint32_t> buffer;
    const double seconds = sampling::seconds_of([&] {
      buffer = stream.allocate<std::uint32_t>(words.size());
      mf::read_file(stream, file.path(), {{0, buffer}}, {.direct_io = direct_io});
      stream.sync();
    });
    if (read_back) stream.copy(buffer, *read_back);
    buffer = {};
    device.trim();
    return seconds;
  };
  using Side = std::function<double(Words*)>;
  const Side ours = [&](Words* read_back) { return read(false, read_back); };
  const Side direct = [&](Words* read_back) { return read(true, read_back); };
  const Side plain = [&](Words* read_back) { return mmap_and_write(device, file.path(), bytes, read_back); };
  for (const Side& side : {ours, direct, plain}) {
    Words read_back(words.size());
    side(&read_back);
    verify(read_back == words, "the file's bytes are on the device");
  }

  // A discarded run of the same side warms the pages: a virtual machine hands idle ones back to its host.
  const auto cached = [](const Side& side) { return [&side] { return side(nullptr), side(nullptr); }; };
  const auto uncached = [&](const Side& side) {
    return [&] { return side(nullptr), file.drop_from_cache(), side(nullptr); };
  };
  const char* const peer = "mmap, clEnqueueWriteBuffer";
  const auto warm = sampling::interleave({cached(ours), cached(plain)}, run.scaled(7, 1));
  run.compare(size_name(bytes) + ", cached", {"read_file", warm[0]}, {peer, warm[1]}, speedup_of(6));
  if (!file.is_on_disk()) return skip("cold cache", "TMPDIR is not on a disk");
  const auto cold = sampling::interleave({uncached(ours), uncached(plain), uncached(direct)}, run.scaled(5, 1));
  run.compare(size_name(bytes) + ", cold cache", {"read_file", cold[0]}, {peer, cold[1]}, speedup_of(1));
  run.compare(size_name(bytes) + ", cold cache", {"direct_io", cold[2]}, {peer, cold[1]});
}
#endif

void measure_many_tensors(const Run& run, const mf::Device& device) {
  constexpr std::size_t width = 4;
  const std::array counts{run.scaled(100'000, 2000), run.scaled(10'000, 20)};
  const std::array<TemporaryFile, 2> files;
  const mf::Stream stream = device.stream();
  Words words(counts[0] * width);
  randomise(words, 2);
  const auto name_of = [](std::size_t i) { return std::string("layers.").append(std::to_string(i)).append(".bias"); };
  const mf::Tensor rows(device.borrow(words), mf::Layout::dense(mf::dtype::uint32, {counts[0], width}));

  std::vector<sampling::Sampler> sides;
  for (std::size_t side = 0; side < counts.size(); ++side) {
    const std::string& path = files[side].path();
    mf::Tensors tensors;
    for (std::size_t i = 0; i < counts[side]; ++i) tensors.emplace(name_of(i), rows.select(0, i));
    mf::save_safetensors(stream, path, tensors);
    tensors = mf::load(stream, path);
    for (std::size_t i = 0; i < counts[side]; i += 7) {
      std::array<std::uint32_t, width> row{};
      stream.copy(tensors.at(name_of(i)), row);
      verify(std::ranges::equal(row, std::span(words).subspan(i * width, width)), "each tensor has its own bytes");
    }
    const auto load = [&stream, &path] {
      mf::Tensors loaded;
      return sampling::seconds_of([&] {
        loaded = mf::load(stream, path);
        stream.sync();
      });
    };
    sides.emplace_back([load] { return load(), load(); });
  }
  const auto seconds = sampling::interleave(sides, run.scaled(11, 1));
  run.compare("tensors of 16 bytes", {std::to_string(counts[0]), seconds[0]}, {std::to_string(counts[1]), seconds[1]},
              cost_within(12));
}

void measure_host_memory(const Run& run, const mf::Device& device) {
  constexpr std::size_t count = 20;
  const std::size_t each = run.scaled(256 * mib, mib);
  const mf::DeviceInfo info = device.info();
  const bool is_host_memory = info.kind == mf::DeviceKind::cpu;
  if (count * each > info.memory_bytes / 2) return skip("host memory", "the device is too small for the file");
  const mf::Stream stream = device.stream();
  const TemporaryFile file;
  Words words(each / sizeof(std::uint32_t) + count);
  randomise(words, 3);
  const auto expected = [&](std::size_t i) { return device.borrow(words).slice(i, words.size() - count); };
  const mf::Layout layout = mf::Layout::dense(mf::dtype::uint32, {words.size() - count});
  mf::Tensors tensors;
  for (std::size_t i = 0; i < count; ++i) tensors.emplace(std::to_string(i), mf::Tensor(expected(i), layout));
  mf::save_safetensors(stream, file.path(), tensors);

  for (const mf::Route route : {mf::Route::none, mf::Route::staged}) {
    tensors.clear();
    device.trim();
    verify(static_cast<bool>(std::ofstream("/proc/self/clear_refs") << "5" << std::flush), "the peak can be reset");
    const std::size_t before = status_bytes("VmRSS:") + (is_host_memory ? count * each : 0);
    tensors = mf::load(stream, file.path(), {.route = route});
    stream.sync();
    const double beyond = static_cast<double>(status_bytes("VmHWM:")) - static_cast<double>(before);
    for (std::size_t i = 0; i < count; ++i) {
      const auto loaded = stream.map_read(tensors.at(std::to_string(i)).buffer<std::uint32_t>());
      verify(std::memcmp(loaded.data(), expected(i).span().data(), each) == 0, "each tensor has its own bytes");
    }
    run.count(size_name(count * each) + (route == mf::Route::staged ? ", staged" : ""), beyond / mib, " MiB",
              static_cast<double>(device.limits().staging_bytes) / mib + 32);
  }
}

}  // namespace

void file_group(Run& run) {
  const mf::Device device = mf::Device::open(run.device());
  run.begin("Files into new device memory", device);
#ifdef BENCH_WITH_OPENCL
  if (device.info().backend == mf::Backend::opencl) return measure_beside_mmap(run, device);
#endif
  skip("read_file", "its peer needs an OpenCL device");
}

void model_group(Run& run) {
  const mf::Device device = mf::Device::open(run.device());
  run.begin("Loading many tensors", device);
  measure_many_tensors(run, device);
}

void resident_group(Run& run) {
  const mf::Device device = mf::Device::open(run.device());
  run.begin("Peak resident host memory of a load, beyond its tensors", device);
  measure_host_memory(run, device);
}

}  // namespace bench
