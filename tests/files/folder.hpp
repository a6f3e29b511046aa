// A folder of files that a test makes byte by byte, without the library.
#pragma once

#include "support/fixtures.hpp"

namespace fs = std::filesystem;

/// It is the working directory while it lives, and is then removed.
class InFolder {
 public:
  InFolder();
  InFolder(const InFolder&) = delete;
  InFolder& operator=(const InFolder&) = delete;
  ~InFolder();

 private:
  fs::path before_ = fs::current_path();
  fs::path own_;
};

class Files : public EveryDevice, InFolder {
 protected:
  /// The options that lead down each different path on this device.
  std::vector<mf::FileOptions> ways() const;
  /// Row-major, whatever its layout.
  Bytes bytes_of(const mf::Tensor& tensor) const;
  mf::Tensor tensor_of(const Bytes& bytes, mf::DType dtype, const mf::Shape& shape) const;
};

void put(const fs::path& path, std::string_view start, std::span<const Byte> rest = {});
Bytes contents(const fs::path& path);
/// The names in the working directory, sorted.
std::vector<std::string> listing();

/// All that comes before the data.
std::string npy_header(std::string_view dictionary, char version = 1);
std::string safetensors_header(std::string_view json);
/// One member of that JSON. `shape` has no brackets.
std::string member(std::string_view name, std::string_view dtype, std::string_view shape, std::size_t begin,
                   std::size_t end);
std::string object(const std::vector<std::string>& members);
