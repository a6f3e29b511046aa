// The entry points of memferry/c/tensor_file.h that load and save.
#include "api/file_boundary.hpp"
#include "formats/save.hpp"

using namespace mfy;

namespace {

std::vector<LoadRequest> requests_of(const TensorFile& file, const mfy_load_request* given, Size count) {
  if (!given && count != 0) file.entry(count - 1);
  std::vector<LoadRequest> requests(count);
  for (Size i = 0; i < count; ++i) {
    requests[i].index = given ? given[i].index : i;
    if (!given) continue;
    for (const mfy_axis_slice& slice : list_of(given[i].slices, given[i].slice_count, "the list of slices")) {
      requests[i].slices.push_back({slice.axis, slice.start, slice.count});
    }
    if (given[i].into) requests[i].tensor = Ref(from_c(given[i].into));
  }
  return requests;
}

/// Calls `run(requests)`, and hands out their tensors.
template <class Run>
void load_into(mfy_tensor** tensors, std::vector<LoadRequest> requests, Run&& run) {
  if (!tensors && std::ranges::any_of(requests, [](const LoadRequest& request) { return !request.tensor; })) {
    refuse_null("the list of tensors to fill in");
  }
  run(requests);
  for (Size i = 0; tensors && i < requests.size(); ++i) tensors[i] = to_c(std::move(requests[i].tensor));
}

Save save_of(mfy_stream* stream, const char* path, const mfy_named_tensor* tensors, Size count,
             const mfy_metadata* metadata, Size metadata_count, const mfy_file_options* options) {
  std::vector<NamedTensor> named;
  for (const mfy_named_tensor& each : list_of(tensors, count, "the list of tensors")) {
    named.push_back({text_of(each.name, "a name"), &from_c(each.tensor)});
  }
  Metadata pairs;
  for (const mfy_metadata& pair : list_of(metadata, metadata_count, "the list of metadata")) {
    const std::string_view key = text_of(pair.key, "a key");
    if (!pairs.emplace(key, text_of(pair.value, "a value")).second) {
      fail(Code::invalid_argument, "the metadata ", in_quotes(key), " is given twice");
    }
  }
  return Save::of_safetensors(from_c(stream), path_of(path), named, pairs, options_of(options));
}

}  // namespace

mfy_status mfy_load(mfy_stream* stream, mfy_tensor_file* file, const mfy_load_request* requests, uint64_t count,
                    const mfy_file_options* options, mfy_tensor** tensors, mfy_transfer* transfer) {
  return api_call([&] {
    load_into(tensors, requests_of(file_of(file), requests, count), [&](std::span<LoadRequest> own) {
      report(load(from_c(stream), file_of(file), own, options_of(options)), transfer);
    });
  });
}

mfy_status mfy_start_load(mfy_stream* stream, mfy_tensor_file* file, const mfy_load_request* requests, uint64_t count,
                          const mfy_file_options* options, mfy_tensor** tensors, mfy_request** request) {
  return api_call([&] {
    mfy_request*& result = required(request, "the request to fill in");
    load_into(tensors, requests_of(file_of(file), requests, count), [&](std::span<LoadRequest> own) {
      result = to_c(start_load(from_c(stream), file_of(file), own, options_of(options)));
    });
  });
}

mfy_status mfy_iterate(mfy_stream* stream, mfy_tensor_file* file, const mfy_load_request* requests, uint64_t count,
                       uint64_t window_bytes, const mfy_file_options* options, mfy_tensor_iterator** iterator) {
  return api_call([&] {
    mfy_tensor_iterator*& result = required(iterator, "the iterator to fill in");
    result = reinterpret_cast<mfy_tensor_iterator*>(new TensorIterator(
        from_c(stream), file_of(file), requests_of(file_of(file), requests, count), window_bytes, options_of(options)));
  });
}

mfy_status mfy_tensor_iterator_next(mfy_tensor_iterator* iterator, mfy_tensor** tensor) {
  return api_call([&] {
    mfy_tensor*& result = required(tensor, "the tensor to fill in");
    result = to_c(object_of<TensorIterator>(iterator, "the iterator").next());
  });
}

void mfy_tensor_iterator_retain(mfy_tensor_iterator* iterator) { retain<TensorIterator>(iterator); }

void mfy_tensor_iterator_release(mfy_tensor_iterator* iterator) { release<TensorIterator>(iterator); }

mfy_status mfy_save_npy(mfy_stream* stream, const char* path, mfy_tensor* tensor, const mfy_file_options* options,
                        mfy_transfer* transfer) {
  return api_call([&] {
    report(Save::of_npy(from_c(stream), path_of(path), from_c(tensor), options_of(options)).run(), transfer);
  });
}

mfy_status mfy_save_safetensors(mfy_stream* stream, const char* path, const mfy_named_tensor* tensors, uint64_t count,
                                const mfy_metadata* metadata, uint64_t metadata_count, const mfy_file_options* options,
                                mfy_transfer* transfer) {
  return api_call(
      [&] { report(save_of(stream, path, tensors, count, metadata, metadata_count, options).run(), transfer); });
}

mfy_status mfy_start_save_npy(mfy_stream* stream, const char* path, mfy_tensor* tensor, const mfy_file_options* options,
                              mfy_request** request) {
  return api_call([&] {
    mfy_request*& result = required(request, "the request to fill in");
    result = to_c(Save::of_npy(from_c(stream), path_of(path), from_c(tensor), options_of(options)).start());
  });
}

mfy_status mfy_start_save_safetensors(mfy_stream* stream, const char* path, const mfy_named_tensor* tensors,
                                      uint64_t count, const mfy_metadata* metadata, uint64_t metadata_count,
                                      const mfy_file_options* options, mfy_request** request) {
  return api_call([&] {
    mfy_request*& result = required(request, "the request to fill in");
    result = to_c(save_of(stream, path, tensors, count, metadata, metadata_count, options).start());
  });
}
