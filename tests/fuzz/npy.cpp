// Fuzzes the .npy header parser. What it accepts must come back the same through the writer.
#include "formats/npy.hpp"

#include "formats/npy_descr.hpp"
#include "sample.hpp"

using namespace mfy;

namespace {

Entry parse_file(std::string_view start, Size file_size) {
  const HeaderPlace place = npy::locate(start, file_size);
  require(place.end() <= start.size());
  return npy::parse(start.substr(place.offset, place.size), place, file_size);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Sample sample(data, size);
  accepts([&] { detect("x.npy", sample.whole); });
  accepts([&] { parse_file(sample.whole, size); });

  Entry entry;
  if (!accepts([&] { entry = npy::parse(sample.header, sample.place, sample.file_size); })) return 0;
  check_entry(entry, sample);
  require(entry.swap == 0 || (entry.swap <= 8 && entry.size % entry.swap == 0));
  if (!entry.stored_type.empty() || !npy::descr_of(entry.dtype)) return 0;  // which are not written
  const std::string written = npy::write(entry);
  require(detect("x", written) == Content::npy && alike(parse_file(written, written.size() + entry.size), entry));
  return 0;
}
