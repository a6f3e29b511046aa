// The entry points of memferry/c/message.h. `Given` is an mfy_buffer, or a pointer to an mfy_array.
#include "cluster/message.hpp"

#include "api/array_boundary.hpp"
#include "api/engine.hpp"
#include "cluster/all_reduce.hpp"

using namespace mfy;

namespace {

static_assert(no_rank == MFY_NO_RANK);

Envelope envelope_for(int peer, const mfy_message_options* options) {
  const mfy_message_options given = read_struct(options);
  return {peer, given.tag, enum_from_c(given.route, Route::none, Route::packed, "mfy_route")};
}

/// Keeps the memory of an array for the length of the call.
struct PayloadReader {
  Payload read(Stream&, mfy_buffer buffer, bool /*writes*/) { return {from_c(buffer)}; }  // NOLINT(*-to-static)

  Payload read(Stream& stream, const mfy_array* given, bool writes) {
    const Array array = array_of(stream, required(given, "the array"), writes ? destination : source);
    type = array.layout().dtype;
    if (array.layout().elements() == 0) return {};
    const Slice& slice = array.end.slice;
    memory = array.end.is_range ? BufferRef(borrow(stream.device(), array.end.host_range(), !writes, {}))
                                : BufferRef(Ref(*slice.allocation), slice.offset, slice.size);
    return Payload::of(memory.slice, array.layout(), array.spare, writes);
  }

  template <class Given>
  MessageEnd end_for(mfy_stream* stream, bool sends, Given given, Envelope envelope) {
    MessageEnd end{sends, envelope};
    end.refusal = failure_of([&] {
      end.stream = &from_c(stream);
      end.payload = read(*end.stream, given, !sends);
    });
    return end;
  }

  BufferRef memory{};
  DType type{};
};

template <class Given>
mfy_status finish_message(mfy_team* team, mfy_stream* stream, bool sends, Given given, int peer,
                          const mfy_message_options* options, mfy_transfer* transfer) {
  return api_call([&] {
    Team& on = from_c(team);
    PayloadReader reader;
    MessageEnd end = reader.end_for(stream, sends, given, envelope_for(peer, options));
    report(outcome_of(on, *start_messages(on, {&end, 1})[0]), transfer);
  });
}

template <class Given>
mfy_status start_message(mfy_team* team, mfy_stream* stream, bool sends, Given given, int peer,
                         const mfy_message_options* options, mfy_request** request) {
  return api_call([&] {
    mfy_request*& result = required(request, "the request to fill in");
    Team& on = from_c(team);
    PayloadReader reader;
    MessageEnd end = reader.end_for(stream, sends, given, envelope_for(peer, options));
    Ref<TeamRequest> handle;
    start_messages(on, {&end, 1},
                   [&](const auto& message) { handle = Ref<TeamRequest>::adopt(new TeamRequest(on, message)); });
    handle->started_on(end.payload);
    result = to_c(std::move(handle));
  });
}

template <class Given>
mfy_status exchange_messages(mfy_team* team, mfy_stream* stream, Given out, int to, Given in, int from,
                             const mfy_message_options* options, mfy_transfer* transfer) {
  return api_call([&] {
    Team& on = from_c(team);
    std::array<PayloadReader, 2> readers;
    std::array ends{readers[0].end_for(stream, true, out, envelope_for(to, options)),
                    readers[1].end_for(stream, false, in, envelope_for(from, options))};
    const auto [send, receive] = start_messages(on, ends);
    on.wait(*send);
    const Transfer received = outcome_of(on, *receive);
    send->conclude();
    report(received, transfer);
  });
}

/// A rank takes part even when its arguments are bad, so that the other ranks learn of it.
struct ReducingCall {
  /// An array has a type of its own.
  template <class Given>
  ReducingCall(mfy_stream* stream, Given values, std::optional<DType> type, mfy_reduction reduction,
               const mfy_message_options* options)
      : objection(failure_of([&] {
          what.stream = &from_c(stream);
          what.values = reader.read(*what.stream, values, true);
          what.type = type.value_or(reader.type);
          what.reduction = enum_from_c(reduction, Reduction::sum, Reduction::maximum, "mfy_reduction");
          what.forced = envelope_for(no_rank, options).forced;
        })) {}

  PayloadReader reader;
  Reducing what;
  std::optional<Failure> objection;
};

template <class Given>
mfy_status finish_reducing(mfy_team* team, mfy_stream* stream, Given values, std::optional<DType> type,
                           mfy_reduction reduction, const mfy_message_options* options, mfy_transfer* transfer) {
  return api_call([&] {
    ReducingCall call(stream, values, type, reduction, options);
    report(all_reduce(from_c(team), call.what, std::move(call.objection)), transfer);
  });
}

template <class Given>
mfy_status start_reducing(mfy_team* team, mfy_stream* stream, Given values, std::optional<DType> type,
                          mfy_reduction reduction, const mfy_message_options* options, mfy_request** request) {
  return api_call([&] {
    Team& on = from_c(team);
    ReducingCall call(stream, values, type, reduction, options);
    if (!request) all_reduce(on, call.what, failure_of([] { refuse_null("the request to fill in"); }));
    const auto collective = make_all_reduce(on, call.what, std::move(call.objection));
    auto handle = Ref<TeamRequest>::adopt(new TeamRequest(on, collective));
    on.start_collective(collective);
    ignore_errors([&] { on.progress(); });  // gets it under way; the request reports a failure later
    handle->started_on(call.what.values);
    required(request, "the request to fill in") = to_c(std::move(handle));
  });
}

}  // namespace

mfy_status mfy_send(mfy_team* team, mfy_stream* stream, mfy_buffer source, int32_t to,
                    const mfy_message_options* options, mfy_transfer* transfer) {
  return finish_message(team, stream, true, source, to, options, transfer);
}

mfy_status mfy_receive(mfy_team* team, mfy_stream* stream, mfy_buffer destination, int32_t from,
                       const mfy_message_options* options, mfy_transfer* transfer) {
  return finish_message(team, stream, false, destination, from, options, transfer);
}

mfy_status mfy_exchange(mfy_team* team, mfy_stream* stream, mfy_buffer source, int32_t to, mfy_buffer destination,
                        int32_t from, const mfy_message_options* options, mfy_transfer* transfer) {
  return exchange_messages(team, stream, source, to, destination, from, options, transfer);
}

mfy_status mfy_all_reduce(mfy_team* team, mfy_stream* stream, mfy_buffer values, mfy_dtype dtype,
                          mfy_reduction reduction, const mfy_message_options* options, mfy_transfer* transfer) {
  return finish_reducing(team, stream, values, from_c(dtype), reduction, options, transfer);
}

mfy_status mfy_start_send(mfy_team* team, mfy_stream* stream, mfy_buffer source, int32_t to,
                          const mfy_message_options* options, mfy_request** request) {
  return start_message(team, stream, true, source, to, options, request);
}

mfy_status mfy_start_receive(mfy_team* team, mfy_stream* stream, mfy_buffer destination, int32_t from,
                             const mfy_message_options* options, mfy_request** request) {
  return start_message(team, stream, false, destination, from, options, request);
}

mfy_status mfy_start_all_reduce(mfy_team* team, mfy_stream* stream, mfy_buffer values, mfy_dtype dtype,
                                mfy_reduction reduction, const mfy_message_options* options, mfy_request** request) {
  return start_reducing(team, stream, values, from_c(dtype), reduction, options, request);
}

mfy_status mfy_send_array(mfy_team* team, mfy_stream* stream, const mfy_array* source, int32_t to,
                          const mfy_message_options* options, mfy_transfer* transfer) {
  return finish_message(team, stream, true, source, to, options, transfer);
}

mfy_status mfy_receive_array(mfy_team* team, mfy_stream* stream, const mfy_array* destination, int32_t from,
                             const mfy_message_options* options, mfy_transfer* transfer) {
  return finish_message(team, stream, false, destination, from, options, transfer);
}

mfy_status mfy_exchange_arrays(mfy_team* team, mfy_stream* stream, const mfy_array* source, int32_t to,
                               const mfy_array* destination, int32_t from, const mfy_message_options* options,
                               mfy_transfer* transfer) {
  return exchange_messages(team, stream, source, to, destination, from, options, transfer);
}

mfy_status mfy_all_reduce_array(mfy_team* team, mfy_stream* stream, const mfy_array* values, mfy_reduction reduction,
                                const mfy_message_options* options, mfy_transfer* transfer) {
  return finish_reducing(team, stream, values, {}, reduction, options, transfer);
}

mfy_status mfy_start_send_array(mfy_team* team, mfy_stream* stream, const mfy_array* source, int32_t to,
                                const mfy_message_options* options, mfy_request** request) {
  return start_message(team, stream, true, source, to, options, request);
}

mfy_status mfy_start_receive_array(mfy_team* team, mfy_stream* stream, const mfy_array* destination, int32_t from,
                                   const mfy_message_options* options, mfy_request** request) {
  return start_message(team, stream, false, destination, from, options, request);
}

mfy_status mfy_start_all_reduce_array(mfy_team* team, mfy_stream* stream, const mfy_array* values,
                                      mfy_reduction reduction, const mfy_message_options* options,
                                      mfy_request** request) {
  return start_reducing(team, stream, values, {}, reduction, options, request);
}
