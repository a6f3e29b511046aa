#include "formats/gguf.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>

namespace mfy::gguf {
namespace {

constexpr std::string_view magic = "GGUF";
constexpr Size usual_alignment = 32;
constexpr Size read_at_once = 256 * kib;

/// A tensor's type. Quantised ones keep each `block_elements` of a row in `block_bytes`.
struct TensorType {
  std::uint32_t number;
  std::string_view name;  // ours, unless it is quantised
  Size block_elements = 1;
  Size block_bytes = 0;
};

constexpr auto tensor_types = std::to_array<TensorType>({
    {0, "float32"},
    {1, "float16"},
    {2, "Q4_0", 32, 18},
    {3, "Q4_1", 32, 20},
    {6, "Q5_0", 32, 22},
    {7, "Q5_1", 32, 24},
    {8, "Q8_0", 32, 34},
    {9, "Q8_1", 32, 40},
    {10, "Q2_K", 256, 84},
    {11, "Q3_K", 256, 110},
    {12, "Q4_K", 256, 144},
    {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},
    {15, "Q8_K", 256, 292},
    {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98},
    {19, "IQ1_S", 256, 50},
    {20, "IQ4_NL", 32, 18},
    {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136},
    {24, "int8"},
    {25, "int16"},
    {26, "int32"},
    {27, "int64"},
    {28, "float64"},
    {29, "IQ1_M", 256, 56},
    {30, "bfloat16"},
    {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},
    {39, "MXFP4", 32, 17},
    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},
});

// The types of metadata, by their numbers.
constexpr Size text_type = 8;
constexpr Size array_type = 9;
constexpr std::array<std::string_view, 13> number_types{
    "uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "bool", "", "", "uint64", "int64", "float64"};

template <class Number>
Number number_at(const void* data) {
  Number number;
  std::memcpy(&number, data, sizeof number);
  return number;
}

/// In as few digits as give it back.
template <class Float>
std::string float_text(const void* data) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number_at<Float>(data)).ptr};
}

class HeaderParser {
 public:
  HeaderParser(const ReadBytes& read, Size file_size, std::pmr::memory_resource& memory)
      : read_(read), file_size_(file_size), memory_(memory) {}

  Header parse() {
    read_version();
    const Size tensors = number(8);
    const Size keys = number(8);
    format_limits::tensors.check("it", tensors);
    format_limits::metadata_keys.check("it", keys);
    Header header;
    for (Size i = 0; i < keys; ++i) {
      key_ = name();
      if (!header.metadata.emplace(key_, value(number(4), 0)).second) {
        refuse_format("it has a duplicate name: the metadata ", in_quotes(key_), " appears twice");
      }
    }
    for (Size i = 0; i < tensors; ++i) header.entries.push_back(entry());
    header.bytes = at_;
    place_data(header);
    return header;
  }

 private:
  /// Fails unless the header may have `count` more things of `width` bytes.
  void check_room(Size count, Size width) const {
    const Size bytes = checked_multiply(count, width).value_or(unlimited);
    if (!fits(at_, bytes, file_size_)) {
      refuse_format("it is cut short: its header goes on after byte ", at_, ", and it has ", Bytes{file_size_});
    }
    format_limits::header_bytes.check("its header", at_ + bytes);
  }

  /// Valid until the next call.
  std::string_view take(Size count) {
    check_room(count, 1);
    if (at_ + count > window_at_ + window_.size()) {
      window_at_ = at_;
      window_ = read_(at_, std::min(std::max(count, read_at_once), file_size_ - at_));
    }
    return std::string_view(window_).substr(std::exchange(at_, at_ + count) - window_at_, count);
  }

  Size number(Size width) {
    const Size as_little = little_endian(take(width), 0, width);
    return is_big_endian_ ? __builtin_bswap64(as_little) >> (64 - 8 * width) : as_little;
  }

  std::string name() {
    const Size bytes = number(8);
    format_limits::name_bytes.check("it", bytes);
    return std::string(take(bytes));
  }

  void read_version() {
    take(magic.size());
    auto version = static_cast<std::uint32_t>(number(4));
    // Nothing else tells the order of the bytes.
    is_big_endian_ = (version & 0xFFFFU) == 0;
    if (is_big_endian_) version = __builtin_bswap32(version);
    if (version == 2 || version == 3) return;
    refuse_format("it has version ", version, " of the GGUF format, and only 2 and 3 are known");
  }

  char* kept(std::string_view bytes, Size alignment) {
    auto* const copy = static_cast<char*>(memory_.allocate(bytes.size() + 1, alignment));
    copy[bytes.copy(copy, bytes.size())] = '\0';
    return copy;
  }

  Value numbers(Value::Kind kind, Size type, Size count) {
    const auto dtype = dtype_named(type < number_types.size() ? number_types[type] : "");
    if (!dtype) refuse_format("its metadata ", in_quotes(key_), " has the unknown type ", type);
    const Size width = dtype->width();
    check_room(count, width);
    char* const data = kept(take(count * width), width);
    for (Size i = 0; is_big_endian_ && i < count; ++i) std::reverse(data + i * width, data + (i + 1) * width);
    if (number_types[type] == "bool") std::transform(data, data + count, data, [](char byte) { return byte != 0; });
    return {kind, *dtype, count, data};
  }

  Value value(Size type, Size depth) {  // NOLINT(misc-no-recursion): its depth has a limit
    if (type == text_type) {
      const Size bytes = number(8);
      return {Value::Kind::text, {}, bytes, kept(take(bytes), 1)};
    }
    if (type != array_type) return numbers(Value::Kind::number, type, 1);
    format_limits::nesting.check("its metadata", depth + 1);
    const Size item_type = number(4);
    const Size count = number(8);
    if (item_type != text_type && item_type != array_type) return numbers(Value::Kind::numbers, item_type, count);
    // Each item takes 8 bytes at least. They are claimed at once, so that nested counts cannot all claim the same.
    check_room(count, 8);
    items_ += count;
    if (items_ > std::min(file_size_, format_limits::header_bytes.most) / 8) {
      refuse_format("its metadata ", in_quotes(key_), " claims more items than its header has room for");
    }
    auto* const items = static_cast<Value*>(memory_.allocate((count + 1) * sizeof(Value), alignof(Value)));
    for (Size i = 0; i < count; ++i) new (items + i) Value(value(item_type, depth + 1));
    return {Value::Kind::list, {}, count, items};
  }

  /// Its offset counts from the start of the data.
  Entry entry() {
    Entry entry{.name = name(), .shape = {}};
    const Size rank = number(4);
    if (rank > max_rank) refuse_format(tensor_named(entry.name), " has more than ", max_rank, " axes");
    entry.shape.resize(rank);
    for (Size axis = rank; axis-- > 0;) entry.shape[axis] = number(8);  // the innermost comes first
    const Size type_number = number(4);
    const auto* const type = std::ranges::find(tensor_types, type_number, &TensorType::number);
    if (type == tensor_types.end()) refuse_format(tensor_named(entry.name), " has the unknown type ", type_number);
    if (const std::optional<DType> own = dtype_named(type->name)) {
      entry.dtype = *own;
      if (is_big_endian_ && own->width() > 1) entry.swap = static_cast<std::uint8_t>(own->width());
    } else {
      count_in_bytes(entry, *type);
    }
    entry.offset = number(8);
    entry.size = bits_in(entry) / 8;
    return entry;
  }

  void count_in_bytes(Entry& entry, const TensorType& type) const {
    if (is_big_endian_) {
      refuse_format(tensor_named(entry.name), " is ", type.name,
                    " in big-endian blocks, whose bytes cannot be swapped");
    }
    if (entry.shape.empty() || entry.shape.back() % type.block_elements != 0) {
      refuse_format(tensor_named(entry.name), " has the shape ", shape_text(entry.shape), ", whose rows are no whole ",
                    type.name, " blocks of ", type.block_elements);
    }
    bits_in(entry);
    entry.stored_type = type.name;
    entry.row_elements = entry.shape.back();
    entry.shape.back() = entry.row_elements / type.block_elements * type.block_bytes;
  }

  void place_data(Header& header) const {
    const Size alignment = header.count_at("general.alignment").value_or(usual_alignment);
    if (alignment == 0 || alignment > UINT32_MAX) refuse_format("its general.alignment is ", alignment);
    // A file with no data may lack the padding.
    const Size start = std::min(divide_up(at_, alignment) * alignment, file_size_);
    std::ranges::stable_sort(header.entries, {}, &Entry::offset);
    const Entry* last = nullptr;
    for (Entry& entry : header.entries) {
      if (entry.offset % alignment != 0) {
        refuse_format(tensor_named(entry.name), " has the offset ", entry.offset,
                      ", which is no multiple of the alignment ", alignment);
      }
      if (!fits(entry.offset, entry.size, file_size_ - start)) {
        refuse_format("it is cut short: ", tensor_named(entry.name), " has ", Bytes{entry.size}, " from byte ",
                      entry.offset, " of the data, which has ", Bytes{file_size_ - start});
      }
      entry.offset += start;
      if (entry.size == 0) continue;
      if (last && entry.offset < last->offset + last->size) {
        refuse_format(tensor_named(last->name), " and ", tensor_named(entry.name), " overlap");
      }
      last = &entry;
    }
  }

  const ReadBytes& read_;
  const Size file_size_;
  std::pmr::memory_resource& memory_;
  std::string window_;
  Size window_at_ = 0;
  Size at_ = 0;
  bool is_big_endian_ = false;
  std::string key_;  // the one being read
  Size items_ = 0;   // of all lists
};

}  // namespace

std::string Value::as_text() const {
  if (kind == Kind::text) return {static_cast<const char*>(data), count};
  if (kind == Kind::numbers) return text("[", count, " ", dtype, "]");
  if (kind == Kind::list) {
    return text("[", count, count == 0 || static_cast<const Value*>(data)->kind == Kind::text ? " texts]" : " arrays]");
  }
  const std::string_view type = name_of(dtype);
  if (type == "float32") return float_text<float>(data);
  if (type == "float64") return float_text<double>(data);
  const Size bits = little_endian({static_cast<const char*>(data), dtype.width()}, 0, dtype.width());
  if (type == "bool") return bits != 0 ? "true" : "false";
  const unsigned spare = 64U - dtype.bits;
  return type.starts_with('u') ? text(bits) : text(static_cast<std::int64_t>(bits << spare) >> spare);
}

std::optional<Size> Header::count_at(const std::string& key) const {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return {};
  const std::string digits = found->second.as_text();
  Size count = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (found->second.kind == Value::Kind::number && error == std::errc() && *end == '\0') return count;
  refuse_format("its ", key, " is ", in_quotes(digits), ", which is no count");
}

bool is_gguf(std::string_view start) {
  return start.starts_with(magic) && (start.size() < 8 || start.substr(5, 2) == std::string_view("\0\0", 2));
}

Header parse(const ReadBytes& read, Size file_size, std::pmr::memory_resource& memory) {
  return HeaderParser(read, file_size, memory).parse();
}

}  // namespace mfy::gguf
