// The entry points of memferry/c/tensor_file.h that open and list files.
#include "api/file_boundary.hpp"

using namespace mfy;

namespace {

static_assert(static_cast<int>(Format::npy) == MFY_FORMAT_NPY &&
              static_cast<int>(Format::safetensors) == MFY_FORMAT_SAFETENSORS &&
              static_cast<int>(Format::gguf) == MFY_FORMAT_GGUF && detect_bytes == MFY_DETECT_BYTES);
static_assert(static_cast<int>(gguf::Value::Kind::list) == MFY_VALUE_LIST && sizeof(gguf::Value) == sizeof(mfy_value) &&
              offsetof(gguf::Value, count) == offsetof(mfy_value, count));

mfy_text text_to_c(const std::string& own) { return {own.c_str(), own.size()}; }

template <class Open>
mfy_status open_tensor_file(mfy_tensor_file** file, Open&& open) {
  return api_query([&] {
    mfy_tensor_file*& result = required(file, "the tensor file to fill in");
    result = reinterpret_cast<mfy_tensor_file*>(open().leak());
  });
}

}  // namespace

uint64_t mfy_escape(mfy_text text, char* output, uint64_t capacity) {
  std::string safe;
  ignore_errors([&] { safe = escaped(text_of(text, "the text")); });
  if (output && capacity != 0) output[safe.copy(output, capacity - 1)] = '\0';
  return safe.size();
}

const char* mfy_format_name(mfy_format format) {
  constexpr std::array names{"raw", "npy", "safetensors", "gguf"};
  return format >= MFY_FORMAT_RAW && format <= MFY_FORMAT_GGUF ? names[static_cast<Size>(format)] : "unknown";
}

mfy_status mfy_detect_format(const char* name, const void* start, uint64_t size, mfy_format* format) {
  return api_query([&] {
    mfy_format& result = required(format, "the format to fill in");
    const mfy_text bytes{static_cast<const char*>(start), std::min(size, detect_bytes)};
    result = static_cast<mfy_format>(format_of(detect_named(path_of(name), text_of(bytes, "the start of the file"))));
  });
}

mfy_status mfy_tensor_file_open(const char* path, mfy_tensor_file** file) {
  return mfy_tensor_file_open_variant(path, "", file);
}

mfy_status mfy_tensor_file_open_variant(const char* path, const char* variant, mfy_tensor_file** file) {
  return open_tensor_file(file, [&] { return TensorFile::open(path_of(path), &required(variant, "the variant")); });
}

mfy_status mfy_tensor_file_open_members(const char* path, const char* name, const mfy_member* members, uint64_t count,
                                        mfy_tensor_file** file) {
  return open_tensor_file(file, [&] {
    std::vector<Member> own;
    for (const mfy_member& member : list_of(members, count, "the list of members")) {
      own.push_back({std::string(text_of(member.name, "a name")), member.offset, member.size});
    }
    return TensorFile::open(path_of(path), &required(name, "the name"), own);
  });
}

void mfy_tensor_file_retain(mfy_tensor_file* file) {
  if (file) reinterpret_cast<TensorFile*>(file)->retain();
}

void mfy_tensor_file_release(mfy_tensor_file* file) {
  if (file) reinterpret_cast<TensorFile*>(file)->release();
}

mfy_status mfy_tensor_file_get_info(mfy_tensor_file* file, mfy_tensor_file_info* info) {
  return api_query([&] {
    const TensorFile& own = file_of(file);
    write_struct(info, {.struct_size = 0,
                        .entry_count = own.entries().size(),
                        .metadata_count = own.metadata().size(),
                        .shard_count = own.shard_count(),
                        .size = own.bytes(),
                        .format = static_cast<mfy_format>(own.format()),
                        .reserved = {},
                        .stamp = own.stamp()});
  });
}

mfy_status mfy_tensor_file_get_entry(mfy_tensor_file* file, uint64_t index, mfy_entry* entry) {
  return api_query([&] {
    const Entry& own = file_of(file).entry(index);
    write_struct(entry, {.struct_size = 0,
                         .name = text_to_c(own.name),
                         .shape = own.shape.data(),
                         .rank = own.shape.size(),
                         .path = file_of(file).shard_of(own).path().c_str(),
                         .offset = own.offset,
                         .size = own.size,
                         .dtype = to_c(own.dtype),
                         .order = own.column_major ? MFY_ORDER_COLUMN_MAJOR : MFY_ORDER_ROW_MAJOR,
                         .big_endian = own.swap != 0,
                         .reserved = {},
                         .stored_type = text_to_c(own.stored_type),
                         .row_elements = own.row_elements});
  });
}

mfy_status mfy_tensor_file_find(mfy_tensor_file* file, mfy_text name, uint64_t* index) {
  return api_query([&] {
    uint64_t& result = required(index, "the index to fill in");
    result = file_of(file).find(text_of(name, "the name"));
  });
}

mfy_status mfy_tensor_file_get_metadata(mfy_tensor_file* file, uint64_t index, mfy_metadata* metadata) {
  return api_query([&] {
    mfy_metadata& result = required(metadata, "the metadata to fill in");
    file_of(file).value(index);
    const auto& [key, value] = file_of(file).metadata()[index];
    result = {text_to_c(key), text_to_c(value)};
  });
}

mfy_status mfy_tensor_file_get_value(mfy_tensor_file* file, uint64_t index, mfy_value* value) {
  return api_query([&] {
    mfy_value& result = required(value, "the value to fill in");
    result = std::bit_cast<mfy_value>(file_of(file).value(index));
  });
}
