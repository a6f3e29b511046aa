#include "formats/header.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace mfy {

static_assert(std::endian::native == std::endian::little, "files are little-endian unless they say otherwise");

void FormatLimit::refuse(const char* whose) const {
  refuse_format(whose, " has more than ", most, " ", counts, ", which is the limit");
}

Size little_endian(std::string_view start, Size offset, Size width) {
  if (!fits(offset, width, start.size())) refuse_format("it is cut short after ", Bytes{start.size()});
  Size number = 0;
  start.copy(reinterpret_cast<char*>(&number), width, offset);
  return number;
}

void append_little_endian(std::string& out, Size number, Size width) {
  out.append(reinterpret_cast<const char*>(&number), width);
}

HeaderPlace checked(HeaderPlace place, Size file_size) {
  if (place.size > format_limits::header_bytes.most) {
    refuse_format("its header is too large: it claims ", Bytes{place.size}, ", and the limit is 100 MB");
  }
  if (place.end() > file_size) {
    refuse_format("it is cut short: its header ends at byte ", place.end(), ", and it has ", Bytes{file_size});
  }
  return place;
}

Size bits_in(const Entry& entry) {
  Size bits = entry.dtype.size_bits();
  bool is_empty = false;
  for (const Size count : entry.shape) {
    is_empty = is_empty || count == 0;
    bits = checked_multiply(bits, std::max<Size>(count, 1)).value_or(unlimited);
  }
  if (bits < Size{1} << 60) return is_empty ? 0 : bits;
  refuse_format("the size of ", tensor_named(entry.name), " overflows: its shape is ", shape_text(entry.shape));
}

std::string five_digits(Size number) {
  const std::string digits = std::to_string(number);
  return std::string(5 - std::min<Size>(digits.size(), 5), '0') + digits;
}

std::string tensor_named(std::string_view name) {
  return name.empty() ? "the tensor" : text("tensor ", in_quotes(name));
}

std::string shape_text(std::span<const Size> shape) {
  std::string out = "[";
  for (const Size count : shape) out.append(out.size() > 1 ? ", " : "").append(std::to_string(count));
  return out + "]";
}

NameIndex::NameIndex(std::span<const Entry> entries) : sorted_(entries.size()) {
  const auto name_at = [&](Size index) -> const std::string& { return entries[index].name; };
  std::iota(sorted_.begin(), sorted_.end(), Size{0});
  if (!std::ranges::is_sorted(sorted_, {}, name_at)) std::ranges::sort(sorted_, {}, name_at);
  if (const auto twice = std::ranges::adjacent_find(sorted_, {}, name_at); twice != sorted_.end()) {
    refuse_format("it has a duplicate name: ", in_quotes(name_at(*twice)), " appears twice");
  }
}

std::optional<Size> NameIndex::find(std::span<const Entry> entries, std::string_view name) const {
  const auto name_at = [&](Size index) -> std::string_view { return entries[index].name; };
  const auto found = std::ranges::lower_bound(sorted_, name, {}, name_at);
  return found != sorted_.end() && name_at(*found) == name ? std::optional(*found) : std::nullopt;
}

}  // namespace mfy
