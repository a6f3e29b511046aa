#include "load.hpp"

#include "host_memory.hpp"

namespace cli {
namespace {

constexpr std::size_t sample_bytes = 64 * mib;

LoadResult load_file(const std::string& path, const LoadOptions& options) {
  if (options.raw) return load_bytes(*open_file(path), options);
  if (std::error_code ignored;
      path != "-" && (std::filesystem::is_directory(path, ignored) || !options.variant.empty() ||
                      std::filesystem::exists(path + ".index.json", ignored))) {
    return load_tensors(path, options);
  }
  const std::unique_ptr<Input> input = open_file(path);
  try {
    const mf::Format format = mf::detect_format(path, input->peek(mf::detect_bytes));
    if (format == mf::Format::raw) return load_bytes(*input, options);
    if (input->path()) return load_tensors(*input->path(), options);
    throw mf::Error(mf::ErrorCode::bad_format, input->name() + " is " + std::string(to_string(format)) +
                                                   ", which is read by position and so needs a file, not a pipe");
  } catch (const mf::Error& error) {
    if (error.code() != mf::ErrorCode::bad_format) throw;
    throw std::runtime_error(std::string(error.what()) + " (--raw loads the bytes as they are)");
  }
}

}  // namespace

LoadResult load(const LoadOptions& options) {
  LoadResult result =
      options.file ? load_file(*options.file, options) : load_bytes(*generate_sample(sample_bytes), options);
  result.file = options.file;
  result.lists = options.list;
  if (is_simulated(result.device)) result.seconds.reset();
  return result;
}

void check_host_has_room(const mf::DeviceInfo& device, std::size_t bytes, const std::string& refusal) {
  if (!lives_in_host_memory(device)) return;
  // The margin keeps an endless input from taking the system's last page.
  const std::size_t available = available_host_bytes();
  if (bytes + 8 * chunk_bytes <= available) return;
  throw std::runtime_error(refusal + ": its memory is the host's, of which " + size_text(available) + " is left");
}

void report_difference(const mf::DeviceInfo& device, const std::string& where) {
  throw std::runtime_error("what came back from " + device.name + " differs from " + where +
                           "; unless the input has changed, run `memferry check`");
}

void show(Progress& progress, const char* activity, std::size_t done, std::optional<std::size_t> total) {
  progress.show(std::string(activity) + " " + size_text(done) + (total ? " of " + size_text(*total) : ""));
}

mf::FileOptions file_options(const LoadOptions& options, Progress& progress) {
  const auto report = [&progress](std::size_t done, std::size_t total) {
    show(progress, "loading", done, total);
    return true;
  };
  return {.progress = report, .direct_io = options.direct_io};
}

}  // namespace cli
