// `memferry load` on a file of tensors.
#include <fstream>
#include <memferry/device.hpp>

#include "host_memory.hpp"
#include "load.hpp"
#include "sampling.hpp"

namespace cli {
namespace {

/// Reads the tensors' bytes a second time, without the library.
class Verifier {
 public:
  Verifier(mf::Stream stream, const LoadResult& result) : stream_(std::move(stream)), result_(result) {}

  void verify(const mf::Entry& entry, const mf::Buffer<const std::byte>& loaded) {
    if (entry.path != path_) file_ = std::ifstream(path_ = entry.path, std::ios::binary);
    file_.seekg(static_cast<std::streamoff>(entry.offset));
    for (std::size_t at = 0; at < entry.size_bytes; at += chunk_bytes) {
      const Bytes actual = actual_.span().first(std::min(chunk_bytes, entry.size_bytes - at));
      stream_.copy(loaded.slice(at, actual.size()), actual);
      if (const auto wrong = first_difference(actual, read(entry, actual.size()))) {
        report_difference(result_.device, quoted_name(path_) + " at byte " + std::to_string(at + *wrong) +
                                              " of tensor " + quoted_name(entry.name));
      }
      const bool is_due = (done_ + actual.size()) / chunk_bytes != done_ / chunk_bytes || done_ == 0;
      done_ += actual.size();
      if (is_due) show(progress_, "verifying", done_, result_.bytes);
    }
  }

 private:
  ConstBytes read(const mf::Entry& entry, std::size_t count) {
    const Bytes bytes = expected_.span().first(count);
    if (!file_.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(count))) {
      throw std::runtime_error(quoted_name(path_) + " has shrunk or gone since it was loaded");
    }
    const std::size_t width = entry.dtype.bits / (entry.dtype.code == MFY_DTYPE_COMPLEX ? 16U : 8U);
    for (std::size_t at = 0; entry.big_endian && at < count; at += width)
      std::ranges::reverse(bytes.subspan(at, width));
    return bytes;
  }

  mf::Stream stream_;
  const LoadResult& result_;
  std::string path_;
  std::ifstream file_;
  HugePages actual_{chunk_bytes};
  HugePages expected_{chunk_bytes};
  Progress progress_;
  std::size_t done_ = 0;
};

}  // namespace

LoadResult load_tensors(const std::string& path, const LoadOptions& options) {
  // The headers come first, so that a bad file is refused without starting a driver.
  mf::TensorFile file;
  const double opening_seconds = sampling::seconds_of([&] { file = mf::TensorFile(path, options.variant); });
  const mf::Device device = mf::Device::open(options.device);
  const mf::Stream stream = device.stream();

  LoadResult result;
  result.device = device.info();
  static_cast<Contents&>(result) = {file, path};
  check_host_has_room(
      result.device, result.bytes,
      "cannot put " + size_text(result.bytes) + " of " + quoted_name(path) + " on " + result.device.name);

  mf::Tensors tensors;
  mf::Transfer moved;
  result.seconds = opening_seconds + sampling::seconds_of([&] {
                     Progress progress;
                     tensors = file.load_all(stream, file_options(options, progress), &moved);
                     stream.sync();
                   });
  result.route = moved.route;
  result.reason = moved.reason;

  if (options.verify) {
    Verifier verifier(stream, result);
    for (const mf::Entry& entry : result.tensors) verifier.verify(entry, tensors.at(entry.name).buffer());
    result.verification = Verification::bytes;
  }
  return result;
}

}  // namespace cli
