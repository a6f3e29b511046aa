// Shows compare.py what memferry makes of files. Usage: file_relay FOLDER FILE...
//
// For file number N it writes into the folder N.txt, with a line "HEX-NAME DTYPE COUNT..." for each tensor, N.bin, with
// their elements in row-major order, and N.saved, the tensors saved again in their format. Or N.error, with a message.
// For safetensors it also writes N.background: the same elements, as start_read_file has brought them to the device.
#include <fstream>
#include <iomanip>
#include <iostream>
#include <memferry/memferry.hpp>

namespace mf = memferry;

namespace {

void read_in_background(const mf::Stream& stream, const mf::TensorFile& file, const std::string& to) {
  std::map<std::string, mf::Buffer<std::byte>> buffers;
  std::vector<mf::Request> requests;
  for (const mf::Entry& entry : file.entries()) {
    const auto& buffer = buffers[entry.name] = stream.allocate<std::byte>(entry.size_bytes);
    requests.push_back(mf::start_read_file(stream, entry.path, {{entry.offset, buffer}}));
  }
  mf::wait_all(requests);
  std::ofstream elements(to, std::ios::binary);
  for (const auto& [name, buffer] : buffers) {
    std::string bytes(buffer.size(), '\0');
    const std::span all = std::as_writable_bytes(std::span(bytes));
    stream.start_copy(buffer, all).wait();
    elements << bytes;
  }
}

void relay(const mf::Stream& stream, const char* path, const std::string& stem) {
  const mf::TensorFile file(path);
  if (file.format() == mf::Format::safetensors) read_in_background(stream, file, stem + ".background");
  stream.device().trim();  // pooled memory that had held the tensors would hide a load that did nothing
  const mf::Tensors tensors = file.load_all(stream);
  std::ofstream lines(stem + ".txt");
  std::ofstream elements(stem + ".bin", std::ios::binary);
  for (const auto& [name, tensor] : tensors) {
    for (const char byte : name) lines << std::hex << std::setfill('0') << std::setw(2) << (byte & 0xFF);
    lines << std::dec << ' ' << tensor.dtype();
    for (const std::size_t count : tensor.shape()) lines << ' ' << count;
    lines << '\n';
    std::string bytes(tensor.layout().size_bytes(), '\0');
    const std::span all = std::as_writable_bytes(std::span(bytes));
    stream.copy(tensor, all);
    elements << bytes;
  }
  if (file.format() == mf::Format::npy) {
    mf::save_npy(stream, stem + ".saved", tensors.at(""));
  } else {
    mf::save_safetensors(stream, stem + ".saved", tensors, file.metadata());
  }
}

}  // namespace

int main(int count, char** arguments) try {
  const mf::Stream stream = mf::Device::open().stream();
  for (int i = 2; i < count; ++i) {
    const std::string stem = std::filesystem::path(arguments[1]) / std::to_string(i - 2);
    try {
      relay(stream, arguments[i], stem);
    } catch (const mf::Error& error) {
      std::ofstream(stem + ".error") << error.what();
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
