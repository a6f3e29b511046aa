// The entry points of memferry/c/team.h. A collective one takes part even when its own arguments are bad, so that the
// other ranks learn of it.
#include "api/engine.hpp"
#include "buffer/allocate.hpp"
#include "cluster/placement.hpp"
#include "cluster/team_scratch.hpp"

using namespace mfy;

mfy_status mfy_device_open_for_rank(const char* name, int32_t node_rank, mfy_device** device) {
  return api_call([&] {
    mfy_device*& result = required(device, "the device to fill in");
    result = to_c(open_device_for_rank(name ? name : "", node_rank));
  });
}

mfy_status mfy_team_create(const mfy_engine* engine, mfy_device* device, mfy_team** team) {
  return api_call([&] {
    Device* given = nullptr;
    auto objection = failure_of([&] {
      required(team, "the team to fill in");
      if (device) given = &from_c(device);
    });
    const mfy_engine table = read_struct(engine);
    const auto owner = Owner::from(from_c(table.owner));
    Ref<Team> made = Team::create(engine ? engine_from_c(table, owner) : lone_engine(), given, std::move(objection));
    Owner::commit(owner);
    required(team, "the team to fill in") = reinterpret_cast<mfy_team*>(made.leak());
  });
}

void mfy_team_retain(mfy_team* team) { retain<Team>(team); }

void mfy_team_release(mfy_team* team) { release<Team>(team); }

mfy_status mfy_team_close(mfy_team* team) {
  return api_call([&] { from_c(team).close(); });
}

mfy_status mfy_team_get_info(mfy_team* team, mfy_team_info* info) {
  return api_query([&] {
    Team& given = from_c(team);
    const EngineFacts& facts = given.facts();
    mfy_team_info found{};
    write_text(found.engine, facts.name);
    found.device = reinterpret_cast<mfy_device*>(&given.device());
    found.rank = facts.rank;
    found.size = facts.size;
    found.node_rank = facts.node_rank;
    found.node_size = facts.node_size;
    found.symmetric_memory = static_cast<mfy_memory>(given.heap().memory());
    found.has_messages = facts.has_messages;
    write_struct(info, found);
  });
}

mfy_status mfy_team_barrier(mfy_team* team) {
  return api_call([&] { from_c(team).agree({.call = Call::barrier}).check(); });
}

mfy_status mfy_team_progress(mfy_team* team) {
  return api_call([&] { from_c(team).progress(); });
}

mfy_status mfy_symmetric_allocate(mfy_team* team, uint64_t count, uint64_t element_size, mfy_buffer* buffer) {
  return api_call([&] {
    Size bytes = 0;
    auto objection = failure_of([&] {
      required(buffer, "the buffer to fill in");
      bytes = bytes_for(count, element_size);
    });
    Ref<Allocation> made = from_c(team).heap().allocate(bytes, std::move(objection));
    required(buffer, "the buffer to fill in") = to_c(std::move(made));
  });
}

mfy_status mfy_symmetric_free(mfy_team* team, mfy_buffer* buffer) {
  return api_call([&] {
    Slice whole;
    auto objection = failure_of([&] { whole = from_c(required(buffer, "the buffer")); });
    from_c(team).heap().free(whole, std::move(objection), [&] {
      *buffer = {};
      whole.allocation->release();
    });
  });
}

mfy_status mfy_symmetric_locate(mfy_team* team, mfy_buffer buffer, mfy_symmetric_place* place) {
  return api_call([&] {
    const Slice slice = from_c(buffer);
    const HeapBlock block = from_c(team).heap().locate(slice);
    void* const address = block.address ? pointer_at(address_of(block.address) + slice.offset) : nullptr;
    write_struct(place, mfy_symmetric_place{0, address, block.handle, slice.offset});
  });
}

mfy_status mfy_team_reserve_scratch(mfy_team* team, mfy_scratch* scratch, uint64_t size) {
  return api_call([&] {
    auto objection = failure_of([&] {
      if (required(scratch, "the scratch").kind == MFY_SCRATCH_SYMMETRIC) return;
      fail(Code::invalid_argument,
           "only a symmetric scratch belongs to a team; start it with MFY_SCRATCH_SYMMETRIC_INIT");
    });
    Size no_scratch = 0;
    Size& id = objection ? no_scratch : scratch->id;
    reserve_team_scratch(id, from_c(team), size, std::move(objection));
  });
}

mfy_status mfy_team_release_scratch(mfy_team* team) {
  return api_call([&] { from_c(team).heap().release_scratch(); });
}
