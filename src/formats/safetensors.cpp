#include "formats/safetensors.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include "base/json_string.hpp"
#include "formats/json.hpp"

namespace mfy::safetensors {
namespace {

using Kind = JsonValue::Kind;

constexpr Size length_bytes = 8;
constexpr std::string_view metadata_key = "__metadata__";
constexpr std::string_view weight_map_key = "weight_map";

constexpr std::array<TypeName, 22> types{{
    {"F32", "float32"},
    {"BF16", "bfloat16"},
    {"F16", "float16"},
    {"F64", "float64"},
    {"C64", "complex64"},
    {"BOOL", "bool"},
    {"I8", "int8"},
    {"I16", "int16"},
    {"I32", "int32"},
    {"I64", "int64"},
    {"U8", "uint8"},
    {"U16", "uint16"},
    {"U32", "uint32"},
    {"U64", "uint64"},
    {"F8_E4M3", "float8_e4m3fn"},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz"},
    {"F8_E5M2", "float8_e5m2"},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz"},
    {"F8_E8M0", "float8_e8m0fnu"},
    {"F6_E2M3", "float6_e2m3fn"},
    {"F6_E3M2", "float6_e3m2fn"},
    {"F4", "float4_e2m1fn"},
}};

/// Builds a Header from the values of its JSON. Offsets count from the start of the data.
class HeaderReader {
 public:
  void take(JsonPath path, const JsonValue& value) {
    if (path.empty()) {
      if (value.kind != Kind::object) refuse_format("its header is not a JSON object");
    } else if (path[0] == metadata_key) {
      take_metadata(path, value);
    } else if (path.size() == 1) {
      finish_entry();
      entry_ = &header_.entries.emplace_back();
      entry_->name = path[0];
      if (value.kind != Kind::object) refuse_entry(" is not described by a JSON object");
    } else if (path.size() == 2) {
      take_field(path[1], value);
    } else if (field_ != unknown) {
      take_number(value);
    }
  }

  Header finish() {
    finish_entry();
    return std::move(header_);
  }

 private:
  enum Field : unsigned { dtype, shape, data_offsets, unknown };
  static constexpr std::array<std::string_view, 3> field_names{"dtype", "shape", "data_offsets"};

  template <class... Parts>
  [[noreturn]] void refuse_entry(const Parts&... parts) const {
    refuse_format(tensor_named(entry_->name), text(parts...));
  }

  void take_metadata(JsonPath path, const JsonValue& value) {
    if (path.size() == 1) {
      if (std::exchange(has_metadata_, true)) refuse_format("it has a duplicate name: __metadata__ appears twice");
      if (value.kind != Kind::object && value.kind != Kind::null) refuse_format("its metadata is not a JSON object");
    } else if (value.kind != Kind::string) {
      refuse_format("its metadata ", in_quotes(path[1]), " is not a string");
    } else if (!header_.metadata.emplace(path[1], value.text).second) {
      refuse_format("it has a duplicate name: the metadata ", in_quotes(path[1]), " appears twice");
    }
  }

  void take_field(std::string_view key, const JsonValue& value) {
    field_ = static_cast<Field>(std::ranges::find(field_names, key) - field_names.begin());
    if (field_ == unknown) return;
    if (std::exchange(seen_[field_], true)) refuse_entry(" has its ", key, " twice");
    if (field_ != dtype) {
      if (value.kind != Kind::array) refuse_entry(" has no list for its ", key);
      return;
    }
    const auto* const type = std::ranges::find(types, value.text, &TypeName::theirs);
    if (type == types.end()) refuse_entry(" has the unknown dtype ", in_quotes(value.text));
    entry_->dtype = type->dtype();
  }

  void take_number(const JsonValue& value) {
    if (value.kind != Kind::count) {
      refuse_entry(" has a value in its ", field_names[field_], " that is no whole number, is negative or overflows");
    }
    if (field_ == shape && shape_.size() == max_rank) refuse_entry(" has more than ", max_rank, " axes");
    if (field_ == data_offsets && offsets_.size() == 2) refuse_entry(" has more than two data_offsets");
    (field_ == shape ? shape_ : offsets_).push_back(value.count);
  }

  void finish_entry() {
    if (!entry_) return;
    for (const Field field : {dtype, shape, data_offsets}) {
      if (!std::exchange(seen_[field], false)) refuse_entry(" has no ", field_names[field]);
    }
    if (offsets_.size() != 2 || offsets_[1] < offsets_[0]) {
      refuse_entry(" has the data_offsets ", shape_text(offsets_), ", which are no range");
    }
    entry_->shape = shape_;
    entry_->offset = offsets_[0];
    entry_->size = offsets_[1] - offsets_[0];
    const Size bits = bits_in(*entry_);
    if (bits % 8 != 0) refuse_entry(" has ", bits, " bits, which are no whole number of bytes");
    if (bits / 8 != entry_->size) {
      refuse_entry(" has a size of ", Bytes{entry_->size}, ", which disagrees with its shape: ", shape_text(shape_),
                   " needs ", Bytes{bits / 8});
    }
    shape_.clear();
    offsets_.clear();
  }

  Header header_;
  bool has_metadata_ = false;
  Entry* entry_ = nullptr;  // the one being read, as are the members below
  Field field_ = unknown;
  std::array<bool, 3> seen_{};
  std::vector<Size> shape_;
  std::vector<Size> offsets_;
};

/// The format has every byte of the data belong to one tensor, so that nothing can hide in a file.
void check_coverage(std::span<const Entry> entries, Size data_size) {
  const Entry* last = nullptr;
  Size end = 0;
  for (const Entry& entry : entries) {
    if (!fits(entry.offset, entry.size, data_size)) {
      refuse_format("it is cut short: ", tensor_named(entry.name), " ends at byte ", entry.offset + entry.size,
                    " of the data, which has ", Bytes{data_size});
    }
    if (entry.size == 0) continue;
    if (last && entry.offset < end) {
      refuse_format(tensor_named(last->name), " and ", tensor_named(entry.name), " overlap, from byte ", entry.offset,
                    " of the data");
    }
    if (entry.offset > end) {
      refuse_format("it has a gap of ", Bytes{entry.offset - end}, " before ", tensor_named(entry.name));
    }
    last = &entry;
    end += entry.size;
  }
  if (end != data_size) refuse_format("it has ", Bytes{data_size - end}, " after its last tensor");
}

std::string describe(const Entry& entry, Size offset) {
  if (entry.name == metadata_key) fail(Code::invalid_argument, "the format keeps the name __metadata__ for itself");
  const auto* const type = std::ranges::find(types, name_of(entry.dtype), &TypeName::ours);
  if (type == types.end()) {
    fail(Code::unsupported, tensor_named(entry.name), " is ", entry.dtype, ", which safetensors lacks");
  }
  std::string shape = shape_text(entry.shape);
  std::erase(shape, ' ');
  return text(json_string(entry.name), R"(:{"dtype":")", type->theirs, R"(","shape":)", shape, R"(,"data_offsets":[)",
              offset, ",", offset + entry.size, "]},");
}

/// Puts `bracket` in place of the comma after the last member.
void close(std::string& json, char bracket) {
  if (json.back() == ',') json.pop_back();
  json += bracket;
}

void check_limits_of_index(std::string_view json) {
  bool is_in_map = false;
  Size tensors = 0;
  std::unordered_set<std::string_view> shards;
  skim_json(json, "it", [&](const JsonString& string) {
    if (string.depth == 1 && string.is_key) is_in_map = string.spells(weight_map_key);
    if (string.depth != 2 || !is_in_map) return;
    if (string.is_key) return format_limits::tensors.check("it", ++tensors);
    format_limits::name_bytes.check("it", string.written.size());
    shards.insert(string.written);
    format_limits::shards.check("it", shards.size());
  });
}

bool stays_in_folder(std::string_view path) {
  return !path.empty() && path[0] != '/' && path.find('\0') == std::string_view::npos &&
         text("/", path, "/").find("/../") == std::string::npos;
}

}  // namespace

HeaderPlace locate(std::string_view start, Size file_size) {
  return checked({length_bytes, little_endian(start, 0, length_bytes)}, file_size);
}

void Census::add(std::string_view json, const char* whose) {
  bool is_in_metadata = false;
  skim_json(json, "its header", [&](const JsonString& string) {
    if (!string.is_key) return;
    if (string.depth == 1) is_in_metadata = string.spells(metadata_key);
    if (string.depth == 1 && !is_in_metadata) format_limits::tensors.check(whose, ++tensors);
    if (string.depth == 2 && is_in_metadata) format_limits::metadata_keys.check(whose, ++metadata_keys);
  });
}

Header parse(std::string_view json, HeaderPlace place, Size file_size) {
  Census().add(json, "it");
  HeaderReader reader;
  walk_json(json, "its header", [&](JsonPath path, const JsonValue& value) { reader.take(path, value); });
  Header header = reader.finish();
  if (!std::ranges::is_sorted(header.entries, {}, &Entry::offset)) {
    std::ranges::sort(header.entries, {}, [](const Entry& entry) { return std::tie(entry.offset, entry.name); });
  }
  check_coverage(header.entries, file_size - place.end());
  for (Entry& entry : header.entries) entry.offset += place.end();
  return header;
}

std::string write(const Header& header) {
  std::string json = "{";
  if (!header.metadata.empty()) {
    json += text("\"", metadata_key, "\":{");
    for (const auto& [key, value] : header.metadata) json += text(json_string(key), ":", json_string(value), ",");
    close(json, '}');
    json += ',';
  }
  Size offset = 0;
  for (const Entry& entry : header.entries) {
    json += describe(entry, offset);
    offset += entry.size;
  }
  close(json, '}');
  json.resize(round_up(json.size(), length_bytes), ' ');  // for readers that map the file and use it in place
  if (json.size() > format_limits::header_bytes.most) {
    fail(Code::out_of_range, "the header would have ", Bytes{json.size()}, ", and the limit is 100 MB");
  }
  Census().add(json, "it");  // what is written must load
  std::string out;
  append_little_endian(out, json.size(), length_bytes);
  return out + json;
}

void sort_distinct(std::vector<std::pair<std::string, Size>>& placements) {
  std::ranges::sort(placements);
  const auto twice = std::ranges::adjacent_find(placements, {}, [](const auto& each) -> auto& { return each.first; });
  if (twice != placements.end()) refuse_format("it has a duplicate name: ", in_quotes(twice->first), " appears twice");
}

Index parse_index(std::string_view json) {
  check_limits_of_index(json);
  Index index;
  std::map<std::string, Size, std::less<>> numbers;  // in the order that the shards came in
  bool has_map = false;
  walk_json(json, "the index", [&](JsonPath path, const JsonValue& value) {
    if (path.empty() || path[0] != weight_map_key) return;
    if (path.size() == 1) {
      if (std::exchange(has_map, true) || value.kind != Kind::object) refuse_format("its weight_map is not one object");
      return;
    }
    if (value.kind != Kind::string) refuse_format("its weight_map names no shard for ", tensor_named(path[1]));
    auto shard = numbers.find(value.text);
    if (shard == numbers.end()) {
      if (!stays_in_folder(value.text))
        refuse_format("the shard ", in_quotes(value.text), " lies outside the model's folder");
      shard = numbers.emplace(value.text, numbers.size()).first;
      format_limits::shards.check("it", numbers.size());
    }
    index.placements.emplace_back(path[1], shard->second);
  });
  if (!has_map) refuse_format("it has no weight_map, so it is not the index of a sharded model");
  if (index.placements.empty()) refuse_format("its weight_map is empty");

  std::vector<Size> in_order(numbers.size());
  for (const auto& [shard, number] : numbers) {
    in_order[number] = index.shards.size();
    index.shards.push_back(shard);
  }
  for (auto& [name, shard] : index.placements) shard = in_order[shard];
  sort_distinct(index.placements);
  return index;
}

std::string write_index(const Index& index, Size total_bytes) {
  std::string json =
      text("{\n  \"metadata\": {\n    \"total_size\": ", total_bytes, "\n  },\n  \"", weight_map_key, "\": {");
  for (const auto& [name, shard] : index.placements) {
    json += text("\n    ", json_string(name), ": ", json_string(index.shards[shard]), ",");
  }
  close(json, '\n');
  json += "  }\n}\n";
  format_limits::header_bytes.check("the index", json.size());
  return json;
}

}  // namespace mfy::safetensors
