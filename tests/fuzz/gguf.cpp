// Fuzzes the GGUF header parser. The input is the whole file.
#include "formats/gguf.hpp"

#include "sample.hpp"

using namespace mfy;

namespace {

/// Touches all that it points to.
Size length_of(const gguf::Value& value) {  // NOLINT(misc-no-recursion)
  Size length = value.as_text().size();
  if (value.kind == gguf::Value::Kind::list) {
    for (const gguf::Value& item : std::span(static_cast<const gguf::Value*>(value.data), value.count))
      length += length_of(item);
    return length;
  }
  return length + std::string(static_cast<const char*>(value.data), value.count * value.dtype.width()).size();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Sample sample(data, size);
  accepts([&] { detect("x.gguf", sample.whole); });
  const auto read = [&](Size offset, Size count) {
    require(fits(offset, count, size));
    return std::string(sample.whole.substr(offset, count));
  };
  std::pmr::monotonic_buffer_resource memory;
  gguf::Header header;
  if (!accepts([&] { header = gguf::parse(read, size, memory); })) return 0;
  sample.place = {0, header.bytes};
  sample.file_size = size;
  for (const Entry& entry : header.entries) check_entry(entry, sample);
  for (const auto& [key, value] : header.metadata) require(length_of(value) < 32 * size);
  return 0;
}
