// Shows compare.py what memferry makes of files. Usage: file_relay FOLDER FILE...
//
// For file number N it writes into the folder N.txt, with a line "HEX-NAME DTYPE COUNT..." for each tensor, N.bin, with
// their elements in row-major order, and N.saved, the tensors saved again in their format. Or N.error, with a message.
#include <fstream>
#include <iomanip>
#include <iostream>
#include <memferry/memferry.hpp>

namespace mf = memferry;

namespace {

void relay(const mf::Stream& stream, const char* path, const std::string& stem) {
  const mf::TensorFile file(path);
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
