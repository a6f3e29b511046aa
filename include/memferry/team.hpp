// The ranks of a parallel program: their symmetric memory, and Buffers between them.
#pragma once

#include <memferry/c/message.h>

#include <memferry/device.hpp>
#include <memferry/dtype.hpp>
#include <memferry/many.hpp>
#include <memferry/request.hpp>

namespace memferry {

enum class Reduction : std::int32_t {
  sum = MFY_REDUCTION_SUM,
  product = MFY_REDUCTION_PRODUCT,
  minimum = MFY_REDUCTION_MINIMUM,
  maximum = MFY_REDUCTION_MAXIMUM,
};

/// In place of a rank, as at the edge of a domain: nothing is sent or received. On MPI, so is MPI_PROC_NULL.
inline constexpr int no_rank = MFY_NO_RANK;

struct MessageOptions {
  int tag = 0;  ///< 0 to 32767. An all-reduce has none.
  /// Forces `direct` or `staged` on this rank, or throws `unsupported`. `none` leaves the choice to memferry.
  Route route = Route::none;
};

/// Like Device::open, but where the name has no number, it deals the devices that are of the same kind as the first out
/// to the ranks of a node in turn.
[[nodiscard]] inline Device open_device_for_rank(int node_rank, std::string_view name = {}) {
  mfy_device* device = nullptr;
  detail::check(mfy_device_open_for_rank(std::string(name).c_str(), node_rank, &device));
  return Device::from_c(device);
}

struct TeamInfo {
  std::string engine;  ///< "none" without one.
  int rank = 0, size = 0;
  int node_rank = 0, node_size = 0;
  Memory symmetric_memory = Memory::device;  ///< Pinned or device.
  bool has_messages = false;                 ///< Buffers can be sent, received and all-reduced.
};

/// interop/mpi.hpp, shmem.hpp and nvshmem.hpp make teams. Dropping one is never collective: close it first.
///
/// A collective call is made by every rank, in the same order, and waits for them all. If their arguments differ or one
/// of them fails, all throw and nothing has changed. After close(), or once the engine has been finalised, every call
/// that needs the engine throws `misuse`.
class Team : public detail::Handle<Team, mfy_team, mfy_team_retain, mfy_team_release> {
 public:
  Team() {}  // NOLINT(modernize-use-equals-default): not an aggregate, so that Team{} works

  /// One rank with no engine. Its symmetric memory is ordinary device memory.
  [[nodiscard]] static Team alone(const Device& device = {}) { return create(nullptr, device); }
  /// Collective, on an engine of your own. With no device, the default one for this rank's place on its node.
  [[nodiscard]] static Team on(const mfy_engine& engine, const Device& device = {}) { return create(&engine, device); }

  TeamInfo info() const {
    const mfy_team_info c = c_info();
    return {c.engine,      c.rank, c.size, c.node_rank, c.node_size, static_cast<Memory>(c.symmetric_memory),
            c.has_messages};
  }
  int rank() const { return c_info().rank; }
  int size() const { return c_info().size; }
  Device device() const {
    mfy_device* const found = c_info().device;
    mfy_device_retain(found);
    return Device::from_c(found);
  }

  /// Collective. It does not wait for any stream.
  void barrier() const { detail::check(mfy_team_barrier(c_handle())); }

  /// Collective: symmetric memory, not cleared. Once all ranks have dropped it, their next collective call frees it.
  template <Element T>
  [[nodiscard]] Buffer<T> allocate(std::size_t count) const {
    mfy_buffer made;
    detail::check(mfy_symmetric_allocate(c_handle(), count, sizeof(T), &made));
    return Buffer<T>::from_c(made);
  }

  /// Collective: waits for the queued work on the whole Buffer, frees it, and leaves `buffer` empty. Throws `busy` if
  /// any rank has another handle to it. Complete your own puts and gets first.
  template <Element T>
  void free(Buffer<T>& buffer) const {
    mfy_buffer given = buffer.release_c();
    const mfy_status status = mfy_symmetric_free(c_handle(), &given);
    buffer = Buffer<T>::from_c(given);
    detail::check(status);
  }

  /// A symmetric Buffer, or a slice of one, as the engine's own calls take it. Never waits.
  template <Element T>
  T* address(const Buffer<T>& buffer) const {
    auto place = detail::sized<mfy_symmetric_place>();
    detail::check(mfy_symmetric_locate(c_handle(), buffer.c_handle(), &place));
    return static_cast<T*>(place.address);
  }

  /// Collective: frees the storage of every Scratch of this team, as free() would. Each can grow again.
  void release_scratch() const { detail::check(mfy_team_release_scratch(c_handle())); }

  /// Collective: finishes the messages whose Requests were dropped, then frees all symmetric memory and scratch. Call
  /// it before the engine is finalised; a repeat does nothing. Throws `busy` if any rank still has a handle to that
  /// memory, or an unfinished Request, and `misuse` if a message has been started at only one of its ends.
  void close() const { detail::check(mfy_team_close(c_handle())); }

  // An operation begins after the work queued so far on its stream. Later work does not wait for it, and must leave its
  // bytes alone until it has finished. A send finishes only once its receive has been started; if their sizes differ,
  // both throw size_mismatch and no byte is written.

  /// Returns when the source may be changed.
  template <Element T>
  Transfer send(const Stream& stream, const Buffer<T>& source, int to, MessageOptions options = {}) const {
    return finish(mfy_send, stream, options, source.c_handle(), to);
  }
  /// Returns when the data is there.
  template <Element T>
    requires(!std::is_const_v<T>)
  Transfer receive(const Stream& stream, const Buffer<T>& destination, int from, MessageOptions options = {}) const {
    return finish(mfy_receive, stream, options, destination.c_handle(), from);
  }
  /// Both at once, so that neighbours cannot deadlock. The result is that of the receive.
  template <Element S, Element T>
    requires(SameElement<S, T> && !std::is_const_v<T>)
  Transfer exchange(const Stream& stream, const Buffer<S>& source, int to, const Buffer<T>& destination, int from,
                    MessageOptions options = {}) const {
    return finish(mfy_exchange, stream, options, source.c_handle(), to, destination.c_handle(), from);
  }
  /// Collective, in place, on integers, floats, doubles and complex numbers. Returns when the result is there.
  template <Element T>
    requires(!std::is_const_v<T>)
  Transfer all_reduce(const Stream& stream, const Buffer<T>& values, Reduction reduction = Reduction::sum,
                      MessageOptions options = {}) const {
    return finish(mfy_all_reduce, stream, options, values.c_handle(), dtype_of<T>.c_handle(),
                  static_cast<mfy_reduction>(reduction));
  }

  // The same without waiting, not even for the stream. Operations advance inside every call on the team, and every wait
  // of the thread that started them; on MPI with MPI_THREAD_MULTIPLE, also by themselves.

  template <Element T>
  [[nodiscard]] Request start_send(const Stream& stream, const Buffer<T>& source, int to,
                                   MessageOptions options = {}) const {
    return start(mfy_start_send, stream, options, source.c_handle(), to);
  }
  template <Element T>
    requires(!std::is_const_v<T>)
  [[nodiscard]] Request start_receive(const Stream& stream, const Buffer<T>& destination, int from,
                                      MessageOptions options = {}) const {
    return start(mfy_start_receive, stream, options, destination.c_handle(), from);
  }
  /// A bad argument is thrown by the Request, on every rank.
  template <Element T>
    requires(!std::is_const_v<T>)
  [[nodiscard]] Request start_all_reduce(const Stream& stream, const Buffer<T>& values,
                                         Reduction reduction = Reduction::sum, MessageOptions options = {}) const {
    return start(mfy_start_all_reduce, stream, options, values.c_handle(), dtype_of<T>.c_handle(),
                 static_cast<mfy_reduction>(reduction));
  }

  /// Advances the team's operations, and does not wait. For a thread that is busy outside memferry.
  void progress() const { detail::check(mfy_team_progress(c_handle())); }

  // All of those for a Tensor of any layout, a HostTensor or a host range. The elements travel in row-major order, and
  // the two ends need agree only in their number of bytes.

  Transfer send(const Stream& stream, const AnyArray<false>& source, int to, MessageOptions options = {}) const {
    return finish(mfy_send_array, stream, options, detail::LoneArray(source).get(), to);
  }
  Transfer receive(const Stream& stream, const AnyArray<true>& destination, int from,
                   MessageOptions options = {}) const {
    return finish(mfy_receive_array, stream, options, detail::LoneArray(destination).get(), from);
  }
  template <std::convertible_to<AnyArray<false>> Source, std::convertible_to<AnyArray<true>> Destination>
    requires(!detail::IsBuffer<Source> || !detail::IsBuffer<Destination>)
  Transfer exchange(const Stream& stream, Source&& source, int to, Destination&& destination, int from,
                    MessageOptions options = {}) const {
    const AnyArray<false> out(std::forward<Source>(source));
    const AnyArray<true> in(std::forward<Destination>(destination));
    return finish(mfy_exchange_arrays, stream, options, detail::LoneArray(out).get(), to, detail::LoneArray(in).get(),
                  from);
  }
  Transfer all_reduce(const Stream& stream, const AnyArray<true>& values, Reduction reduction = Reduction::sum,
                      MessageOptions options = {}) const {
    return finish(mfy_all_reduce_array, stream, options, detail::LoneArray(values).get(),
                  static_cast<mfy_reduction>(reduction));
  }
  [[nodiscard]] Request start_send(const Stream& stream, const AnyArray<false>& source, int to,
                                   MessageOptions options = {}) const {
    return start(mfy_start_send_array, stream, options, detail::LoneArray(source).get(), to);
  }
  [[nodiscard]] Request start_receive(const Stream& stream, const AnyArray<true>& destination, int from,
                                      MessageOptions options = {}) const {
    return start(mfy_start_receive_array, stream, options, detail::LoneArray(destination).get(), from);
  }
  [[nodiscard]] Request start_all_reduce(const Stream& stream, const AnyArray<true>& values,
                                         Reduction reduction = Reduction::sum, MessageOptions options = {}) const {
    return start(mfy_start_all_reduce_array, stream, options, detail::LoneArray(values).get(),
                 static_cast<mfy_reduction>(reduction));
  }

 private:
  static Team create(const mfy_engine* engine, const Device& device) {
    mfy_team* team = nullptr;
    detail::check(mfy_team_create(engine, device.c_handle(), &team));
    return from_c(team);
  }

  mfy_team_info c_info() const {
    auto c = detail::sized<mfy_team_info>();
    detail::check(mfy_team_get_info(c_handle(), &c));
    return c;
  }

  template <class Result, class Function, class... Arguments>
  Result result_of(Function function, const Stream& stream, MessageOptions options, Arguments... arguments) const {
    const mfy_message_options c{sizeof c, options.tag, static_cast<mfy_route>(options.route)};
    Result result;
    detail::check(function(c_handle(), stream.c_handle(), arguments..., &c, &result));
    return result;
  }
  template <class Function, class... Arguments>
  Transfer finish(Function function, const Stream& stream, MessageOptions options, Arguments... arguments) const {
    return detail::from_c(result_of<mfy_transfer>(function, stream, options, arguments...));
  }
  template <class Function, class... Arguments>
  Request start(Function function, const Stream& stream, MessageOptions options, Arguments... arguments) const {
    return Request::from_c(result_of<mfy_request*>(function, stream, options, arguments...));
  }
};

}  // namespace memferry
