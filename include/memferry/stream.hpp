// An in-order queue of work on a device.
#pragma once

#include <memferry/c/import.h>
#include <memferry/c/native.h>

#include <memferry/batch.hpp>
#include <memferry/event.hpp>
#include <memferry/import.hpp>
#include <memferry/kernel.hpp>
#include <memferry/many.hpp>
#include <memferry/request.hpp>
#include <memferry/tensor.hpp>
#include <memferry/transfer.hpp>

namespace memferry {

/// A Buffer as your own kernels take it.
struct NativeBuffer {
  void* handle = nullptr;  ///< OpenCL: the cl_mem. Elsewhere: the address of the Buffer's first byte.
  std::size_t offset = 0;  ///< In bytes from `handle`; 0 wherever the handle is an address.
};

/// Everything is checked before anything is written, and a refused call leaves the stream usable. If queued work fails,
/// the stream reports that at every later call. Its work still runs if it is dropped, which waits only for the
/// transfers whose Requests were dropped unfinished.
///
/// A call that "is queued" keeps its Buffers alive. It blocks instead if it crosses drivers, or needs the CPU in
/// mid-stream on a device that cannot hold its queue for that.
class Stream : public detail::Handle<Stream, mfy_stream, mfy_stream_retain, mfy_stream_release> {
 public:
  Stream() {}  // NOLINT(modernize-use-equals-default): not an aggregate, so that Stream{} works

  /// Defined with Device.
  template <class D = Device>
  D device() const {
    mfy_device* found = nullptr;
    detail::check(mfy_stream_get_device(c_handle(), &found));
    mfy_device_retain(found);
    return D::from_c(found);
  }

  /// Like Device::allocate, but prefers memory that was last used on this stream.
  template <Element T>
  [[nodiscard]] Buffer<T> allocate(std::size_t count, Memory memory) const {
    return allocate<T>(count, {.memory = memory});
  }
  template <Element T>
  [[nodiscard]] Buffer<T> allocate(std::size_t count, const AllocateOptions& options = {}) const {
    return detail::allocate<T>(mfy_stream_allocate, c_handle(), count, options);
  }

  /// A Tensor over a new Buffer.
  [[nodiscard]] Tensor allocate(const Layout& layout, Memory memory = Memory::device) const {
    return {allocate<std::byte>(layout.storage_bytes(), memory), layout};
  }

  /// Returns when the source has been read: it may then be changed or freed.
  template <HostRange R, Element T>
    requires(SameElement<ElementOf<R>, T> && !std::is_const_v<T>)
  Transfer copy(R&& source, const Buffer<T>& destination, CopyOptions options = {}) const {
    return run_copy(options, mfy_upload, std::ranges::data(source), detail::bytes_in(source), destination.c_handle());
  }

  /// Returns when the data is there.
  template <Element T, LastingHostRange R>
    requires(SameElement<T, ElementOf<R>> && !std::is_const_v<ElementOf<R>>)
  Transfer copy(const Buffer<T>& source, R&& destination, CopyOptions options = {}) const {
    return run_copy(options, mfy_download, source.c_handle(), std::ranges::data(destination),
                    detail::bytes_in(destination));
  }

  /// Is queued. The Buffers may belong to other devices.
  template <Element S, Element T>
    requires(SameElement<S, T> && !std::is_const_v<T>)
  Transfer copy(const Buffer<S>& source, const Buffer<T>& destination, CopyOptions options = {}) const {
    return run_copy(options, mfy_copy, source.c_handle(), destination.c_handle());
  }

  /// Those three for the first `count` elements of each side. Throws `out_of_range` unless both have that many.
  template <class Source, class Destination, std::integral Count>
    requires detail::Copyable<Source, Destination>
  Transfer copy(Source&& source, Destination&& destination, Count count, CopyOptions options = {}) const {
    return copy(detail::first_of(source, count, "source"), detail::first_of(destination, count, "destination"),
                options);
  }

  /// Those three between different numbers. Without `{.convert = true}` it throws `size_mismatch`.
  template <class Source, class Destination>
    requires detail::Convertible<Source, Destination>
  Transfer copy(Source&& source, Destination&& destination, CopyOptions options) const {
    return copy_many({source}, {destination}, options);
  }

  /// Copies between layouts of one shape and type, and waits as the copy of that direction does. Only the destination's
  /// elements are written. They must not overlap each other or the source's.
  Transfer copy(const Tensor& source, const Tensor& destination, CopyOptions options = {}) const {
    return run_copy(options, mfy_tensor_copy, source.c_handle(), destination.c_handle());
  }
  template <Element T>
  Transfer copy(const HostTensor<T>& source, const Tensor& destination, CopyOptions options = {}) const {
    return run_copy(options, mfy_tensor_upload, source.span().data(), source.span().size_bytes(),
                    source.layout().c_handle(), destination.c_handle());
  }
  template <Element T>
    requires(!std::is_const_v<T>)
  Transfer copy(const Tensor& source, const HostTensor<T>& destination, CopyOptions options = {}) const {
    return run_copy(options, mfy_tensor_download, source.c_handle(), destination.span().data(),
                    destination.span().size_bytes(), destination.layout().c_handle());
  }
  /// A Buffer or a host range counts as dense and row-major.
  template <Element T>
  Transfer copy(const Buffer<T>& source, const Tensor& destination, CopyOptions options = {}) const {
    return copy_many({source}, {destination}, options);
  }
  template <Element T>
    requires(!std::is_const_v<T>)
  Transfer copy(const Tensor& source, const Buffer<T>& destination, CopyOptions options = {}) const {
    return copy_many({source}, {destination}, options);
  }
  template <HostRange R>
  Transfer copy(R&& source, const Tensor& destination, CopyOptions options = {}) const {
    if (options.convert) return copy_many({source}, {destination}, options);
    detail::check_element<ElementOf<R>>(destination.dtype());
    return run_copy(options, mfy_tensor_upload, std::ranges::data(source), detail::bytes_in(source), nullptr,
                    destination.c_handle());
  }
  template <LastingHostRange R>
    requires(!std::is_const_v<ElementOf<R>>)
  Transfer copy(const Tensor& source, R&& destination, CopyOptions options = {}) const {
    if (options.convert) return copy_many({source}, {destination}, options);
    detail::check_element<ElementOf<R>>(source.dtype());
    return run_copy(options, mfy_tensor_download, source.c_handle(), std::ranges::data(destination),
                    detail::bytes_in(destination), nullptr);
  }

  /// Any of those copies in the background. It makes the same checks, and returns without waiting for anything. Leave
  /// both sides alone until the Request has finished.
  template <LastingHostRange R, Element T>
    requires(SameElement<ElementOf<R>, T> && !std::is_const_v<T>)
  Request start_copy(R&& source, const Buffer<T>& destination, CopyOptions options = {}) const {
    return start(options, mfy_start_upload, std::ranges::data(source), detail::bytes_in(source),
                 destination.c_handle());
  }
  template <Element T, LastingHostRange R>
    requires(SameElement<T, ElementOf<R>> && !std::is_const_v<ElementOf<R>>)
  Request start_copy(const Buffer<T>& source, R&& destination, CopyOptions options = {}) const {
    return start(options, mfy_start_download, source.c_handle(), std::ranges::data(destination),
                 detail::bytes_in(destination));
  }
  template <Element S, Element T>
    requires(SameElement<S, T> && !std::is_const_v<T>)
  Request start_copy(const Buffer<S>& source, const Buffer<T>& destination, CopyOptions options = {}) const {
    return start(options, mfy_start_copy, source.c_handle(), destination.c_handle());
  }
  template <class Source, class Destination>
    requires(detail::Convertible<Source, Destination> && std::convertible_to<Source, AnyArray<false>>)
  Request start_copy(Source&& source, Destination&& destination, CopyOptions options) const {
    return start_copy_many({source}, {destination}, options);
  }
  Request start_copy(const Tensor& source, const Tensor& destination, CopyOptions options = {}) const {
    return start(options, mfy_tensor_start_copy, source.c_handle(), destination.c_handle());
  }
  template <Element T>
  Request start_copy(const HostTensor<T>& source, const Tensor& destination, CopyOptions options = {}) const {
    return start(options, mfy_tensor_start_upload, source.span().data(), source.span().size_bytes(),
                 source.layout().c_handle(), destination.c_handle());
  }
  template <Element T>
    requires(!std::is_const_v<T>)
  Request start_copy(const Tensor& source, const HostTensor<T>& destination, CopyOptions options = {}) const {
    return start(options, mfy_tensor_start_download, source.c_handle(), destination.span().data(),
                 destination.span().size_bytes(), destination.layout().c_handle());
  }
  template <Element T>
  Request start_copy(const Buffer<T>& source, const Tensor& destination, CopyOptions options = {}) const {
    return start_copy_many({source}, {destination}, options);
  }
  template <Element T>
    requires(!std::is_const_v<T>)
  Request start_copy(const Tensor& source, const Buffer<T>& destination, CopyOptions options = {}) const {
    return start_copy_many({source}, {destination}, options);
  }
  template <LastingHostRange R>
  Request start_copy(R&& source, const Tensor& destination, CopyOptions options = {}) const {
    if (options.convert) return start_copy_many({source}, {destination}, options);
    detail::check_element<ElementOf<R>>(destination.dtype());
    return start(options, mfy_tensor_start_upload, std::ranges::data(source), detail::bytes_in(source), nullptr,
                 destination.c_handle());
  }
  template <LastingHostRange R>
    requires(!std::is_const_v<ElementOf<R>>)
  Request start_copy(const Tensor& source, R&& destination, CopyOptions options = {}) const {
    if (options.convert) return start_copy_many({source}, {destination}, options);
    detail::check_element<ElementOf<R>>(source.dtype());
    return start(options, mfy_tensor_start_download, source.c_handle(), std::ranges::data(destination),
                 detail::bytes_in(destination), nullptr);
  }

  /// Copies each source to its destination, in any order, and small ones together. Each pair waits as its `copy` does.
  /// No destination may overlap another, or any source. A refusal names the pair, and nothing has been written.
  Transfer copy_many(const ArrayList<false>& sources, const ArrayList<true>& destinations,
                     CopyOptions options = {}) const {
    const detail::Pairs pairs(sources, destinations, options);
    return run(mfy_copy_many, pairs.list.data(), pairs.list.size(), &pairs.options);
  }
  /// The same in the background.
  Request start_copy_many(const ArrayList<false>& sources, const ArrayList<true>& destinations,
                          CopyOptions options = {}) const {
    const detail::Pairs pairs(sources, destinations, options);
    mfy_request* request = nullptr;
    detail::check(mfy_start_copy_many(c_handle(), pairs.list.data(), pairs.list.size(), &pairs.options, &request));
    return Request::from_c(request);
  }
  /// The same for some blocks of each, as in a paged cache. The layers may have any strides.
  Transfer copy_blocks(const Layers<false>& sources, const Layers<true>& destinations, const BlockIndices& indices,
                       CopyOptions options = {}) const {
    mfy_block_indices blocks = detail::to_c(indices, sources.is_one_array, destinations.is_one_array);
    const detail::Pairs pairs(sources, destinations, options, &blocks);
    return run(mfy_copy_many, pairs.list.data(), pairs.list.size(), &pairs.options);
  }

  /// Copies many pieces between a host range and a Buffer, or two Buffers, and waits as the copy of that direction
  /// does. The list has been consumed on return. Pieces that are written must not overlap each other or any that is
  /// read.
  template <class Source, class Destination>
    requires detail::Copyable<Source, Destination>
  Transfer copy_pieces(Source&& source, Destination&& destination, std::span<const Piece> pieces,
                       CopyOptions options = {}) const {
    const mfy_pieces c{pieces.data(), pieces.size(), sizeof(detail::SideElement<Source>)};
    return run_batch(options, mfy_upload_pieces, mfy_download_pieces, mfy_copy_pieces, source, destination, c);
  }
  /// The same for equal blocks.
  template <class Source, class Destination>
    requires detail::Copyable<Source, Destination>
  Transfer copy_blocks(Source&& source, Destination&& destination, const Blocks& blocks,
                       CopyOptions options = {}) const {
    const mfy_blocks c = detail::to_c(blocks, sizeof(detail::SideElement<Source>));
    return run_batch(options, mfy_upload_blocks, mfy_download_blocks, mfy_copy_blocks, source, destination, &c);
  }

  /// Is queued.
  template <Element T>
    requires(!std::is_const_v<T>)
  void fill(const Buffer<T>& destination, const std::type_identity_t<T>& value) const {
    detail::check(mfy_fill(c_handle(), destination.c_handle(), std::addressof(value), sizeof value));
  }

  /// The same for a Tensor, whose gaps keep their contents. A number is converted to its float32 or float64, and an
  /// integer to any that holds it. Any other value must be of its type.
  template <Element T>
  void fill(const Tensor& destination, const T& value) const {
    const mfy_array array{destination.c_handle(), {}, nullptr, {}, 0, nullptr, nullptr};
    detail::as_element_of(destination.dtype(), value, [&](const auto& element) {
      detail::check(mfy_fill_array(c_handle(), &array, std::addressof(element), sizeof element));
    });
  }

  /// Waits for the stream's earlier work, and gives any Buffer's elements to the CPU; an import's at its home.
  template <Element T>
  Mapping<T> map(const Buffer<T>& buffer) const {
    return {c_handle(), buffer.c_handle(), std::is_const_v<T> ? MFY_MAP_READ : MFY_MAP_READ_WRITE};
  }
  template <Element T>
  Mapping<const T> map_read(const Buffer<T>& buffer) const {
    return {c_handle(), buffer.c_handle(), MFY_MAP_READ};
  }
  /// Discards the contents: write every element.
  template <Element T>
    requires(!std::is_const_v<T>)
  Mapping<T> map_overwrite(const Buffer<T>& buffer) const {
    return {c_handle(), buffer.c_handle(), MFY_MAP_OVERWRITE};
  }

  /// The same three for a Tensor, whose gaps keep their contents.
  template <Element T>
  TensorMapping<T> map(const Tensor& tensor) const {
    return {c_handle(), tensor, std::is_const_v<T> ? MFY_MAP_READ : MFY_MAP_READ_WRITE};
  }
  template <Element T>
  TensorMapping<const T> map_read(const Tensor& tensor) const {
    return {c_handle(), tensor, MFY_MAP_READ};
  }
  template <Element T>
    requires(!std::is_const_v<T>)
  TensorMapping<T> map_overwrite(const Tensor& tensor) const {
    return {c_handle(), tensor, MFY_MAP_OVERWRITE};
  }

  /// Makes an import of `home` the storage of the Tensor and of all its views, and publishes it unless `skip_upload`.
  /// `home` must hold the padded size. Queued work keeps the old storage; if that is an import with no owner and no
  /// other handle, this waits for that work, so that its memory may be freed.
  template <LastingHostRange R>
  Transfer bind(const Tensor& tensor, R&& home, ImportOptions options = {}) const {
    detail::check_element<ElementOf<R>>(tensor.dtype());
    mfy_import_options c = detail::to_c(options);
    c.read_only = std::is_const_v<ElementOf<R>>;
    mfy_transfer moved;
    detail::with_owner(std::move(options.owner), [&](mfy_owner owner) {
      c.owner = owner;
      return mfy_tensor_bind(c_handle(), tensor.c_handle(), std::ranges::data(home), detail::bytes_in(home), &c,
                             &moved);
    });
    return detail::from_c(moved);
  }
  /// Of a bound Tensor's elements, and never its gaps or its padding: for those, pass its `buffer()`.
  Transfer publish(const Tensor& tensor) const { return run(mfy_tensor_publish, tensor.c_handle()); }
  Transfer fetch(const Tensor& tensor) const { return run(mfy_tensor_fetch, tensor.c_handle()); }

  /// Is queued: host writes to an import, or to a slice of one, become visible to the device.
  template <Element T>
  Transfer publish(const Buffer<T>& import) const {
    return run(mfy_publish, import.c_handle());
  }
  /// Is queued: device writes become visible to the host.
  template <Element T>
    requires(!std::is_const_v<T>)
  Transfer fetch(const Buffer<T>& import) const {
    return run(mfy_fetch, import.c_handle());
  }

  /// Is queued. Takes Buffers, LocalMemory and plain values. Safe from several threads.
  template <class... Arguments>
  void launch(const Kernel& kernel, const Grid& grid, const Arguments&... arguments) const {
    const mfy_grid c{
        grid.rank, {grid.size[0], grid.size[1], grid.size[2]}, {grid.group[0], grid.group[1], grid.group[2]}};
    const std::array<mfy_argument, sizeof...(Arguments)> given{detail::argument_of(arguments)...};
    detail::check(mfy_launch(c_handle(), kernel.c_handle(), &c, given.data(), given.size()));
  }

  /// Is queued: runs `function()` in stream order, on any thread. If it throws, the stream fails. Inside it, a memferry
  /// call that waits, queues or needs the driver throws `misuse`. It is destroyed like an owner, on one of your
  /// threads.
  template <class Function>
    requires std::is_invocable_v<Function&>
  void call(Function function) const {
    const auto invoke = [](void* given) { return detail::status_of(*static_cast<Function*>(given)); };
    detail::hand_over(std::make_unique<Function>(std::move(function)),
                      [&](mfy_owner owner) { return mfy_stream_call(c_handle(), invoke, owner); });
  }

  /// Lends a Buffer to work that you queue on this stream yourself. Hold it until that work is queued: its memory is
  /// then not reused before the work is done. A host Buffer is lent only where the device can address it.
  template <Element T>
  NativeBuffer native(const Buffer<T>& buffer) const {
    mfy_native_buffer found;
    detail::check(mfy_stream_native_buffer(c_handle(), buffer.c_handle(), std::is_const_v<T>, &found));
    return {found.handle, found.offset};
  }

  /// Does not wait.
  [[nodiscard]] Event record(EventOptions options = {}) const {
    auto c = detail::sized<mfy_event_options>();
    c.timed = options.timed;
    mfy_event* event = nullptr;
    detail::check(mfy_stream_record(c_handle(), &c, &event));
    return Event::from_c(event);
  }

  /// Is queued: later work waits for `event`, which may be of any device.
  void wait(const Event& event) const { detail::check(mfy_stream_wait(c_handle(), event.c_handle())); }

  /// Later work waits for `request`. The caller waits until only a device has work left on it, and the stream waits for
  /// that on the device. If the Request has failed by then, this throws its failure.
  void wait(const Request& request) const { detail::check(mfy_stream_wait_request(c_handle(), request.c_handle())); }

  /// Later work waits for the work so far on the Buffer, on every stream; if it is const, only for the writes.
  template <Element T>
  void wait(const Buffer<T>& buffer) const {
    detail::check(mfy_stream_wait_buffer(c_handle(), buffer.c_handle(), std::is_const_v<T>));
  }

  /// Makes sure that queued work gets under way, without waiting for it.
  void flush() const { detail::check(mfy_stream_flush(c_handle())); }

  /// Waits for all the stream's work, and for the transfers that were started on it and whose Requests were dropped.
  void sync() const { detail::check(mfy_stream_sync(c_handle())); }

  /// Returns whether the work was done in time.
  template <class Rep, class Period>
  [[nodiscard]] bool sync_for(std::chrono::duration<Rep, Period> timeout) const {
    bool done = false;
    detail::check(mfy_stream_sync_for(c_handle(), detail::nanoseconds_in(timeout), &done));
    return done;
  }

  /// Waits for the stream, then never touches its native queue again. Later calls throw `misuse`.
  void detach() const { detail::check(mfy_stream_detach(c_handle())); }

 private:
  template <class Function, class... Arguments>
  Transfer run(Function function, Arguments... arguments) const {
    mfy_transfer moved;
    detail::check(function(c_handle(), arguments..., &moved));
    return detail::from_c(moved);
  }

  template <class Function, class... Arguments>
  Transfer run_copy(CopyOptions options, Function function, Arguments... arguments) const {
    const mfy_copy_options c = detail::to_c(options);
    return run(function, arguments...,
               options.route == Route::none && !options.source_ready && !options.convert ? nullptr : &c);
  }

  template <class Function, class... Arguments>
  Request start(CopyOptions options, Function function, Arguments... arguments) const {
    const mfy_copy_options c = detail::to_c(options);
    mfy_request* request = nullptr;
    detail::check(function(c_handle(), arguments..., &c, &request));
    return Request::from_c(request);
  }

  template <class Upload, class Download, class Copy, class Source, class Destination, class List>
  Transfer run_batch(CopyOptions options, [[maybe_unused]] Upload upload, [[maybe_unused]] Download download,
                     [[maybe_unused]] Copy between, Source& from, Destination& to, List list) const {
    if constexpr (HostRange<Source&>) {
      return run_copy(options, upload, std::ranges::data(from), detail::bytes_in(from), to.c_handle(), list);
    } else if constexpr (HostRange<Destination&>) {
      return run_copy(options, download, from.c_handle(), std::ranges::data(to), detail::bytes_in(to), list);
    } else {
      return run_copy(options, between, from.c_handle(), to.c_handle(), list);
    }
  }
};

}  // namespace memferry
