#include "folder.hpp"

#include <fstream>

namespace {

std::string little_endian(std::size_t number, std::size_t width) {
  std::string bytes;
  for (; bytes.size() < width; number /= 256) bytes += static_cast<char>(number % 256);
  return bytes;
}

}  // namespace

InFolder::InFolder() {
  std::string pattern = fs::temp_directory_path() / "memferry-test-XXXXXX";
  if (!mkdtemp(pattern.data())) throw std::runtime_error("cannot make " + pattern);
  own_ = pattern;
  fs::current_path(own_);
}

InFolder::~InFolder() {
  std::error_code ignored;
  fs::current_path(before_, ignored);
  fs::remove_all(own_, ignored);
}

std::vector<mf::FileOptions> Files::ways() const {
  return {{}, {.direct_io = true}, {.route = mf::Route::staged}, {.memory = mf::Memory::pinned}};
}

Bytes Files::bytes_of(const mf::Tensor& tensor) const {
  Bytes bytes(tensor.layout().size_bytes());
  const std::span all = std::as_writable_bytes(std::span(bytes));
  stream.copy(tensor, all);
  return bytes;
}

mf::Tensor Files::tensor_of(const Bytes& bytes, mf::DType dtype, const mf::Shape& shape) const {
  mf::Tensor tensor = stream.allocate(mf::Layout::dense(dtype, shape));
  stream.copy(std::as_bytes(std::span(bytes)), tensor);
  return tensor;
}

void put(const fs::path& path, std::string_view start, std::span<const Byte> rest) {
  if (path.has_parent_path()) fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file << start << std::string_view(reinterpret_cast<const char*>(rest.data()), rest.size()) << std::flush;
}

Bytes contents(const fs::path& path) {
  Bytes bytes(fs::file_size(path));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()));
  return bytes;
}

std::vector<std::string> listing() {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(".")) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::string npy_header(std::string_view dictionary, char version) {
  return (std::string("\x93NUMPY") + version + '\0' + little_endian(dictionary.size(), version == 1 ? 2 : 4))
      .append(dictionary);
}

std::string safetensors_header(std::string_view json) { return little_endian(json.size(), 8).append(json); }

std::string member(std::string_view name, std::string_view dtype, std::string_view shape, std::size_t begin,
                   std::size_t end) {
  std::ostringstream json;
  json << '"' << name << R"(":{"dtype":")" << dtype << R"(","shape":[)" << shape << R"(],"data_offsets":[)" << begin
       << ',' << end << "]}";
  return json.str();
}

std::string object(const std::vector<std::string>& members) {
  std::string json = "{";
  for (const std::string& each : members) json.append(json.size() > 1 ? "," : "").append(each);
  return json + "}";
}
