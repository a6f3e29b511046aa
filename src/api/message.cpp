// The entry points of memferry/c/message.h.
#include "cluster/message.hpp"

#include "api/engine.hpp"
#include "cluster/all_reduce.hpp"
#include "transfer/copy.hpp"

using namespace mfy;

namespace {

static_assert(no_rank == MFY_NO_RANK);

Envelope envelope_for(int peer, const mfy_message_options* options) {
  const mfy_message_options given = read_struct(options);
  return {peer, given.tag, enum_from_c(given.route, Route::none, Route::packed, "mfy_route")};
}

using MakeMessage = decltype(&make_send);

mfy_status finish_message(MakeMessage make, mfy_team* team, mfy_stream* stream, mfy_buffer buffer, int peer,
                          const mfy_message_options* options, mfy_transfer* transfer) {
  return api_call([&] {
    Team& on = from_c(team);
    const auto message = make(on, from_c(stream), from_c(buffer), envelope_for(peer, options));
    on.start_messages({message});
    report(outcome_of(on, *message), transfer);
  });
}

mfy_status start_message(MakeMessage make, mfy_team* team, mfy_stream* stream, mfy_buffer buffer, int peer,
                         const mfy_message_options* options, mfy_request** request) {
  return api_call([&] {
    mfy_request*& result = required(request, "the request to fill in");
    Team& on = from_c(team);
    const Slice slice = from_c(buffer);
    const auto message = make(on, from_c(stream), slice, envelope_for(peer, options));
    auto handle = Ref<TeamRequest>::adopt(new TeamRequest(on, message));
    on.start_messages({message});
    handle->started_on(slice);
    result = to_c(std::move(handle));
  });
}

/// Takes part even when the arguments are bad, so that the other ranks learn of it.
Ref<TeamRequest> start_all_reduce(Team& team, mfy_stream* stream, mfy_buffer values, mfy_dtype dtype,
                                  mfy_reduction reduction, const mfy_message_options* options, bool has_result = true) {
  Reducing what;
  auto objection = failure_of([&] {
    if (!has_result) refuse_null("the request to fill in");
    what = {&from_c(stream),
            from_c(values),
            {dtype.code, dtype.bits, dtype.lanes},
            enum_from_c(reduction, Reduction::sum, Reduction::maximum, "mfy_reduction"),
            envelope_for(no_rank, options).forced};
  });
  const auto collective = make_all_reduce(team, what, std::move(objection));
  auto handle = Ref<TeamRequest>::adopt(new TeamRequest(team, collective));
  team.start_collective(collective);
  handle->started_on(what.values);
  return handle;
}

}  // namespace

mfy_status mfy_send(mfy_team* team, mfy_stream* stream, mfy_buffer source, int32_t to,
                    const mfy_message_options* options, mfy_transfer* transfer) {
  return finish_message(make_send, team, stream, source, to, options, transfer);
}

mfy_status mfy_receive(mfy_team* team, mfy_stream* stream, mfy_buffer destination, int32_t from,
                       const mfy_message_options* options, mfy_transfer* transfer) {
  return finish_message(make_receive, team, stream, destination, from, options, transfer);
}

mfy_status mfy_exchange(mfy_team* team, mfy_stream* stream, mfy_buffer source, int32_t to, mfy_buffer destination,
                        int32_t from, const mfy_message_options* options, mfy_transfer* transfer) {
  return api_call([&] {
    Team& on = from_c(team);
    const Slice out = from_c(source);
    const Slice in = from_c(destination);
    if (!is_nobody(on, to) && !is_nobody(on, from) && out.size != 0 && in.size != 0 &&
        shift_between(Endpoint::of(on.device(), out).location(), Endpoint::of(on.device(), in).location())) {
      fail(Code::overlap, "the source and the destination of the exchange overlap; receive into another buffer");
    }
    const auto send = make_send(on, from_c(stream), out, envelope_for(to, options));
    const auto receive = make_receive(on, from_c(stream), in, envelope_for(from, options));
    on.start_messages({send, receive});
    on.wait(*send);
    const Transfer received = outcome_of(on, *receive);
    outcome_of(on, *send);
    report(received, transfer);
  });
}

mfy_status mfy_all_reduce(mfy_team* team, mfy_stream* stream, mfy_buffer values, mfy_dtype dtype,
                          mfy_reduction reduction, const mfy_message_options* options, mfy_transfer* transfer) {
  return api_call(
      [&] { report(start_all_reduce(from_c(team), stream, values, dtype, reduction, options)->wait(), transfer); });
}

mfy_status mfy_start_send(mfy_team* team, mfy_stream* stream, mfy_buffer source, int32_t to,
                          const mfy_message_options* options, mfy_request** request) {
  return start_message(make_send, team, stream, source, to, options, request);
}

mfy_status mfy_start_receive(mfy_team* team, mfy_stream* stream, mfy_buffer destination, int32_t from,
                             const mfy_message_options* options, mfy_request** request) {
  return start_message(make_receive, team, stream, destination, from, options, request);
}

mfy_status mfy_start_all_reduce(mfy_team* team, mfy_stream* stream, mfy_buffer values, mfy_dtype dtype,
                                mfy_reduction reduction, const mfy_message_options* options, mfy_request** request) {
  return api_call([&] {
    Ref<TeamRequest> started =
        start_all_reduce(from_c(team), stream, values, dtype, reduction, options, request != nullptr);
    if (!request) started->wait();                     // there is no request to report the failure
    ignore_errors([&] { started->finishes_by({}); });  // gets it under way; the request reports a failure later
    required(request, "the request to fill in") = to_c(std::move(started));
  });
}
