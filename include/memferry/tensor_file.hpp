// Tensors in .npy, safetensors and GGUF files: listing, loading and saving them.
#pragma once

#include <memferry/c/tensor_file.h>

#include <deque>
#include <map>
#include <memferry/file.hpp>
#include <memferry/metadata_value.hpp>

namespace memferry {

enum class Format : std::int32_t {
  raw = MFY_FORMAT_RAW,
  npy = MFY_FORMAT_NPY,
  safetensors = MFY_FORMAT_SAFETENSORS,
  gguf = MFY_FORMAT_GGUF
};

inline std::string_view to_string(Format format) { return mfy_format_name(static_cast<mfy_format>(format)); }
inline std::ostream& operator<<(std::ostream& out, Format format) { return out << to_string(format); }

using Tensors = std::map<std::string, Tensor, std::less<>>;
using Metadata = std::map<std::string, std::string, std::less<>>;

/// `count` indices of an `axis`, from `start`: `{axis, start, count}`.
using AxisSlice = mfy_axis_slice;

/// One tensor as it is stored.
struct Entry {
  std::string name;  ///< Empty in a .npy file. It is the file's own text: `escape` it before you print it.
  DType dtype;
  Shape shape;
  Order order = Order::row_major;
  bool big_endian = false;  ///< It is swapped as it loads.
  std::string path;         ///< Of the file or shard that holds it.
  std::size_t offset = 0;   ///< Of its bytes there.
  std::size_t size_bytes = 0;
  /// Empty unless it loads as bytes. Then it is the quantisation, such as "Q4_K", or NumPy's descr of an element.
  std::string stored_type{};
  Shape logical_shape{};  ///< The same, but that it counts a quantised row in numbers and not in bytes.
};

/// A load in the background. Its Tensors are allocated at the start, and freed with it.
template <class Result>
class LoadingOf : public Request {
 public:
  LoadingOf(Request request, Result tensors) : Request(std::move(request)), tensors_(std::move(tensors)) {}

  /// Gives what the blocking call would. Request::wait gives the route.
  Result wait() const {  // NOLINT(bugprone-derived-method-shadowing-base-method)
    Request::wait();
    return tensors_;
  }

 private:
  Result tensors_;
};

/// Gives pairs of a name and a Tensor, which any stream may use. It can be walked once, by one thread at a time.
class TensorRange
    : public detail::Handle<TensorRange, mfy_tensor_iterator, mfy_tensor_iterator_retain, mfy_tensor_iterator_release> {
 public:
  class Iterator {
   public:
    using value_type = std::pair<std::string, Tensor>;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(const TensorRange& range) : range_(&range) { ++*this; }
    const value_type& operator*() const { return current_; }
    const value_type* operator->() const { return &current_; }
    Iterator& operator++() {
      mfy_tensor* next = nullptr;
      detail::check(mfy_tensor_iterator_next(range_->c_handle(), &next));
      current_.second = Tensor::from_c(next);
      if (!next || !range_->names_) return *this;
      current_.first = std::move(range_->names_->front());
      range_->names_->pop_front();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return !current_.second.c_handle(); }

   private:
    const TensorRange* range_;
    value_type current_;
  };

  TensorRange() = default;
  Iterator begin() const { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class TensorFile;
  std::shared_ptr<std::deque<std::string>> names_;  // those to come
};

inline constexpr std::size_t default_window_bytes = std::size_t{1} << 30U;

/// A name, and optionally the part to load and the Tensor to load it into.
struct LoadRequest {
  template <std::convertible_to<std::string_view> Name>
  LoadRequest(const Name& entry, std::vector<AxisSlice> part = {}, Tensor destination = {})
      : name(entry), slices(std::move(part)), into(std::move(destination)) {}
  LoadRequest(std::string_view entry, AxisSlice part, Tensor destination = {})
      : name(entry), slices{part}, into(std::move(destination)) {}
  LoadRequest(std::string_view entry, Tensor destination) : name(entry), into(std::move(destination)) {}

  std::string name;
  std::vector<AxisSlice> slices;  ///< Each applies to the result of those before it.
  Tensor into;                    ///< Of that shape and type, in any layout. Without one, a dense Tensor is allocated.
};

namespace detail {

inline mfy_text text_to_c(std::string_view text) { return {text.data(), text.size()}; }
inline std::string text_from_c(mfy_text text) { return {text.data, text.size}; }

}  // namespace detail

/// `text` with backslash escapes for whatever could mislead a terminal or its reader.
inline std::string escape(std::string_view text) {
  std::string escaped(mfy_escape(detail::text_to_c(text), nullptr, 0), '\0');
  mfy_escape(detail::text_to_c(text), escaped.data(), escaped.size() + 1);
  return escaped;
}

inline constexpr std::size_t detect_bytes = MFY_DETECT_BYTES;

/// The format of a file, from its first `detect_bytes` bytes, or all if it has fewer; `raw` if it claims none. Throws
/// `bad_format` if only its name claims one, or if it is a pickle, a zip archive, an HTML page or a Git LFS pointer.
inline Format detect_format(const std::filesystem::path& name, std::span<const std::byte> start) {
  mfy_format format = MFY_FORMAT_RAW;
  detail::check(mfy_detect_format(detail::to_c(name), start.data(), start.size(), &format));
  return static_cast<Format>(format);
}

/// A counted reference to the checked headers of a file, or of all the shards of a model. It keeps the files open.
///
/// Each load runs in stream order and returns when the files have been read. New Tensors are aligned for the device,
/// and do not depend on this. A load that throws leaves nothing allocated, but may have written parts of an `into`.
class TensorFile : public detail::Handle<TensorFile, mfy_tensor_file, mfy_tensor_file_retain, mfy_tensor_file_release> {
 public:
  TensorFile() = default;
  /// Takes a .npy, safetensors or GGUF file, the index of a sharded model, or a model's folder, and reads only headers.
  /// A `variant`, such as "fp16", chooses among the models of a folder. Throws `not_found`, `io` or `bad_format`.
  explicit TensorFile(const std::filesystem::path& path, const std::string& variant = {}) {
    detail::check(mfy_tensor_file_open_variant(detail::to_c(path), variant.c_str(), &object_));
  }

  Format format() const { return static_cast<Format>(info().format); }
  /// The number of tensors, and the bytes of them all.
  std::size_t size() const { return info().entry_count; }
  std::size_t size_bytes() const { return info().size; }
  std::size_t shard_count() const { return info().shard_count; }

  /// In the order of their bytes, shard after shard.
  std::vector<Entry> entries() const {
    std::vector<Entry> all(size());
    for (std::size_t index = 0; index < all.size(); ++index) all[index] = entry_at(index);
    return all;
  }
  /// Throws `not_found`.
  Entry entry(std::string_view name) const { return entry_at(index_of(name)); }
  bool contains(std::string_view name) const {
    std::uint64_t index = 0;
    return mfy_tensor_file_find(c_handle(), detail::text_to_c(name), &index) == MFY_OK;
  }

  /// As text: a number in decimal, and an array as a summary.
  Metadata metadata() const {
    Metadata all;
    for (std::size_t index = 0, count = info().metadata_count; index < count; ++index) {
      mfy_metadata pair;
      detail::check(mfy_tensor_file_get_metadata(c_handle(), index, &pair));
      all.emplace_hint(all.end(), detail::text_from_c(pair.key), detail::text_from_c(pair.value));
    }
    return all;
  }

  /// The same with their types, which only GGUF has. Each keeps the file open.
  std::map<std::string, MetadataValue, std::less<>> values() const {
    std::map<std::string, MetadataValue, std::less<>> all;
    const auto keeper = std::make_shared<TensorFile>(*this);
    for (std::size_t index = 0, count = info().metadata_count; index < count; ++index) {
      mfy_metadata pair;
      mfy_value value;
      detail::check(mfy_tensor_file_get_metadata(c_handle(), index, &pair));
      detail::check(mfy_tensor_file_get_value(c_handle(), index, &value));
      all.emplace_hint(all.end(), detail::text_from_c(pair.key), MetadataValue(value, keeper));
    }
    return all;
  }

  /// `transfer`, if you give one, receives the route.
  [[nodiscard]] Tensors load_all(const Stream& stream, const FileOptions& options = {},
                                 Transfer* transfer = nullptr) const {
    return by_name(run(stream, nullptr, size(), options, transfer));
  }
  /// A Tensor for each request, in their order.
  std::vector<Tensor> load_many(const Stream& stream, const std::vector<LoadRequest>& requests,
                                const FileOptions& options = {}, Transfer* transfer = nullptr) const {
    return run(stream, to_c(requests).data(), requests.size(), options, transfer);
  }
  Tensor load(const Stream& stream, const LoadRequest& request, const FileOptions& options = {},
              Transfer* transfer = nullptr) const {
    return load_many(stream, {request}, options, transfer).front();
  }

  /// The same in the background. Everything is checked and allocated in the call.
  [[nodiscard]] LoadingOf<Tensors> start_load_all(const Stream& stream, const FileOptions& options = {}) const {
    auto [request, tensors] = start(stream, nullptr, size(), options);
    return {std::move(request), by_name(std::move(tensors))};
  }
  LoadingOf<std::vector<Tensor>> start_load_many(const Stream& stream, const std::vector<LoadRequest>& requests,
                                                 const FileOptions& options = {}) const {
    auto [request, tensors] = start(stream, to_c(requests).data(), requests.size(), options);
    return {std::move(request), std::move(tensors)};
  }

  /// Loads one tensor after another, and reads ahead. What it has read ahead and the Tensor that it gave last are at
  /// most `window_bytes` together, unless that and the next one alone are more.
  [[nodiscard]] TensorRange iterate(const Stream& stream, const std::vector<LoadRequest>& requests,
                                    std::size_t window_bytes = default_window_bytes,
                                    const FileOptions& options = {}) const {
    const mfy_file_options c = detail::to_c_for_request(options);
    mfy_tensor_iterator* made = nullptr;
    detail::check(
        mfy_iterate(stream.c_handle(), c_handle(), to_c(requests).data(), requests.size(), window_bytes, &c, &made));
    TensorRange range = TensorRange::from_c(made);
    range.names_ = std::make_shared<std::deque<std::string>>();
    for (const LoadRequest& each : requests) range.names_->push_back(each.name);
    return range;
  }
  /// All of them, in the order of their bytes.
  [[nodiscard]] TensorRange iterate(const Stream& stream, std::size_t window_bytes = default_window_bytes,
                                    const FileOptions& options = {}) const {
    std::vector<LoadRequest> all;
    for (std::size_t index = 0, count = size(); index < count; ++index) all.emplace_back(name_at(index));
    return iterate(stream, all, window_bytes, options);
  }

 private:
  mfy_tensor_file_info info() const {
    auto c = detail::sized<mfy_tensor_file_info>();
    detail::check(mfy_tensor_file_get_info(c_handle(), &c));
    return c;
  }
  std::size_t index_of(std::string_view name) const {
    std::uint64_t index = 0;
    detail::check(mfy_tensor_file_find(c_handle(), detail::text_to_c(name), &index));
    return index;
  }
  mfy_entry c_entry(std::size_t index) const {
    auto c = detail::sized<mfy_entry>();
    detail::check(mfy_tensor_file_get_entry(c_handle(), index, &c));
    return c;
  }
  std::string name_at(std::size_t index) const { return detail::text_from_c(c_entry(index).name); }
  Entry entry_at(std::size_t index) const {
    const mfy_entry c = c_entry(index);
    Shape logical(c.shape, c.shape + c.rank);
    if (c.row_elements != 0) logical.back() = c.row_elements;
    return {.name = detail::text_from_c(c.name),
            .dtype = {c.dtype.code, c.dtype.bits, c.dtype.lanes},
            .shape = Shape(c.shape, c.shape + c.rank),
            .order = static_cast<Order>(c.order),
            .big_endian = c.big_endian,
            .path = c.path,
            .offset = c.offset,
            .size_bytes = c.size,
            .stored_type = detail::text_from_c(c.stored_type),
            .logical_shape = std::move(logical)};
  }

  std::vector<mfy_load_request> to_c(const std::vector<LoadRequest>& requests) const {
    std::vector<mfy_load_request> list;
    list.reserve(requests.size());
    for (const LoadRequest& each : requests) {
      list.push_back({index_of(each.name), each.slices.data(), each.slices.size(), each.into.c_handle()});
    }
    return list;
  }

  Tensors by_name(std::vector<Tensor> all) const {
    Tensors named;
    for (std::size_t index = 0; index < all.size(); ++index)
      named.emplace_hint(named.end(), name_at(index), std::move(all[index]));
    return named;
  }

  std::pair<Request, std::vector<Tensor>> start(const Stream& stream, const mfy_load_request* requests,
                                                std::size_t count, const FileOptions& options) const {
    std::vector<mfy_tensor*> handles(count);
    std::vector<Tensor> tensors(count);
    Request started = detail::start_with(options, [&](const mfy_file_options* c, mfy_request** request) {
      return mfy_start_load(stream.c_handle(), c_handle(), requests, count, c, handles.data(), request);
    });
    std::ranges::transform(handles, tensors.begin(), &Tensor::from_c);
    return {std::move(started), std::move(tensors)};
  }

  std::vector<Tensor> run(const Stream& stream, const mfy_load_request* requests, std::size_t count,
                          const FileOptions& options, Transfer* transfer) const {
    std::vector<mfy_tensor*> handles(count);
    std::vector<Tensor> loaded(count);
    const Transfer moved = detail::with_file_options(options, [&](const mfy_file_options* c, mfy_transfer* output) {
      return mfy_load(stream.c_handle(), c_handle(), requests, count, c, handles.data(), output);
    });
    std::ranges::transform(handles, loaded.begin(), &Tensor::from_c);
    if (transfer) *transfer = moved;
    return loaded;
  }
};

/// All the tensors of a file or a sharded model, as TensorFile::load_all gives them.
[[nodiscard]] inline Tensors load(const Stream& stream, const std::filesystem::path& path,
                                  const FileOptions& options = {}) {
  return TensorFile(path).load_all(stream, options);
}

[[nodiscard]] inline LoadingOf<Tensors> start_load(const Stream& stream, const std::filesystem::path& path,
                                                   const FileOptions& options = {}) {
  return TensorFile(path).start_load_all(stream, options);
}

/// The one tensor of a .npy file. Throws `bad_format` for any other file.
[[nodiscard]] inline Tensor load_npy(const Stream& stream, const std::filesystem::path& path,
                                     const FileOptions& options = {}) {
  const TensorFile file(path);
  if (file.format() == Format::npy) return file.load(stream, "", options);
  throw Error(
      ErrorCode::bad_format,
      escape(path.native()).append(" is ").append(to_string(file.format())).append(", not a .npy file; use load"));
}

/// A save takes Tensors in any layout, and waits and replaces its file as write_file does. It throws `unsupported` for
/// an element type that the format lacks.
inline Transfer save_npy(const Stream& stream, const std::filesystem::path& path, const Tensor& tensor,
                         const FileOptions& options = {}) {
  return detail::with_file_options(options, [&](const mfy_file_options* c, mfy_transfer* moved) {
    return mfy_save_npy(stream.c_handle(), detail::to_c(path), tensor.c_handle(), c, moved);
  });
}

namespace detail {

/// Calls `save` with the lists that it takes after the path, and then with `rest`.
template <class Save, class... Rest>
mfy_status save_named(Save save, const Stream& stream, const std::filesystem::path& path, const Tensors& tensors,
                      const Metadata& metadata, Rest... rest) {
  std::vector<mfy_named_tensor> named;
  std::vector<mfy_metadata> pairs;
  named.reserve(tensors.size());
  pairs.reserve(metadata.size());
  for (const auto& [name, tensor] : tensors) named.push_back({text_to_c(name), tensor.c_handle()});
  for (const auto& [key, value] : metadata) pairs.push_back({text_to_c(key), text_to_c(value)});
  return save(stream.c_handle(), to_c(path), named.data(), named.size(), pairs.data(), pairs.size(), rest...);
}

}  // namespace detail

/// With `max_shard_bytes`, `path` is a folder, which a failure or a kill leaves as the old model or the new.
inline Transfer save_safetensors(const Stream& stream, const std::filesystem::path& path, const Tensors& tensors,
                                 const Metadata& metadata = {}, const FileOptions& options = {}) {
  return detail::with_file_options(options, [&](const mfy_file_options* c, mfy_transfer* moved) {
    return detail::save_named(mfy_save_safetensors, stream, path, tensors, metadata, c, moved);
  });
}

/// The same two in the background. Each returns when it has read the Tensors, which may then be changed. What does not
/// fit its snapshot has been written by then. Saves to one path finish in the order that they began.
inline Request start_save_npy(const Stream& stream, const std::filesystem::path& path, const Tensor& tensor,
                              const FileOptions& options = {}) {
  return detail::start_with(options, [&](const mfy_file_options* c, mfy_request** request) {
    return mfy_start_save_npy(stream.c_handle(), detail::to_c(path), tensor.c_handle(), c, request);
  });
}
inline Request start_save_safetensors(const Stream& stream, const std::filesystem::path& path, const Tensors& tensors,
                                      const Metadata& metadata = {}, const FileOptions& options = {}) {
  return detail::start_with(options, [&](const mfy_file_options* c, mfy_request** request) {
    return detail::save_named(mfy_start_save_safetensors, stream, path, tensors, metadata, c, request);
  });
}

}  // namespace memferry
