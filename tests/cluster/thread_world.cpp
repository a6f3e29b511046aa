#include "thread_world.hpp"

#include <thread>

namespace {

template <class T>
void combine(void* into, const void* from, std::uint64_t count, mfy_reduction reduction) {
  auto* const a = static_cast<T*>(into);
  const auto* const b = static_cast<const T*>(from);
  for (std::uint64_t i = 0; i < count; ++i) {
    if (reduction == MFY_REDUCTION_SUM) a[i] += b[i];
    if (reduction == MFY_REDUCTION_PRODUCT) a[i] *= b[i];
    if constexpr (std::is_arithmetic_v<T>) {
      if (reduction == MFY_REDUCTION_MINIMUM && b[i] < a[i]) a[i] = b[i];
      if (reduction == MFY_REDUCTION_MAXIMUM && b[i] > a[i]) a[i] = b[i];
    }
  }
}

/// The types that the tests reduce.
auto* combiner_for(mfy_dtype dtype) {
  if (dtype.code == MFY_DTYPE_COMPLEX) return combine<std::complex<double>>;
  if (dtype.code == MFY_DTYPE_FLOAT) return dtype.bits == 32 ? combine<float> : combine<double>;
  if (dtype.code == MFY_DTYPE_UINT) return combine<std::uint32_t>;
  return dtype.bits == 32 ? combine<std::int32_t> : combine<std::int64_t>;
}

}  // namespace

ThreadWorld::ThreadWorld(Options options) : options_(options) {
  for (int rank = 0; rank < options.size; ++rank) members_.push_back({this, rank});
}

mfy_status ThreadWorld::allocate(int rank, std::uint64_t size, mfy_heap_block* block) {
  if (rank == rank_without_room) return mfy_fail(MFY_ERROR_OUT_OF_MEMORY, "the test has filled this heap");
  const std::lock_guard lock(mutex_);
  Backing* const backing = &heap_.emplace_back();
  if (options_.heap_backend == 0) {
    *block = {backing->pages.emplace(size).data(), backing};
  } else {
    const mf::Device device = mf::open_device_for_rank(rank);
    backing->on_device = device.allocate<Byte>(size, {.unpooled = true});
    *block = {device.stream().native(backing->on_device).handle, backing};
  }
  ++live_blocks;
  return MFY_OK;
}

void ThreadWorld::free(mfy_heap_block block) {
  const std::lock_guard lock(mutex_);
  EXPECT_EQ(heap_.remove_if([&](const Backing& backing) { return &backing == block.handle; }), 1U);
  --live_blocks;
}

std::uint64_t ThreadWorld::post(bool sends, Posted posted) {
  const std::lock_guard lock(mutex_);
  posted.ticket = ++last_ticket_;
  if (sends) longest_message = std::max(longest_message.load(), posted.size);
  std::list<Posted>& others = sends ? receives_ : sends_;
  const auto other = std::ranges::find_if(others, [&](const Posted& waiting) {
    return waiting.from == posted.from && waiting.to == posted.to && waiting.tag == posted.tag;
  });
  if (other == others.end()) return (sends ? sends_ : receives_).emplace_back(posted).ticket;
  const Posted& send = sends ? posted : *other;
  const Posted& receive = sends ? *other : posted;
  EXPECT_LE(send.size, receive.size);
  EXPECT_LE(send.tag, MFY_ENGINE_MAX_TAG);
  if (send.size != 0) std::memcpy(receive.data, send.data, std::min(send.size, receive.size));
  finished_[send.ticket] = finished_[receive.ticket] = send.size;
  others.erase(other);
  return posted.ticket;
}

std::uint64_t ThreadWorld::all_reduce(Member& member, void* values, std::uint64_t count, mfy_dtype dtype,
                                      mfy_reduction reduction) {
  const std::lock_guard lock(mutex_);
  const std::size_t number = member.reductions++;
  std::vector<Posted>& parts = reductions_[number];
  parts.push_back({++last_ticket_, member.rank, 0, reduction, values, count * dtype.bits / 8});
  if (std::ssize(parts) < options_.size) return last_ticket_;
  for (const Posted& part : parts) {
    EXPECT_TRUE(part.size == parts.back().size && part.tag == reduction) << "the ranks are out of step";
    if (part.data != values) combiner_for(dtype)(values, part.data, count, reduction);
  }
  for (const Posted& part : parts) {
    if (part.data != values) std::memcpy(part.data, values, part.size);
    finished_[part.ticket] = 0;
  }
  reductions_.erase(number);
  return last_ticket_;
}

bool ThreadWorld::test(std::uint64_t ticket, std::uint64_t* received) {
  const std::lock_guard lock(mutex_);
  const auto entry = finished_.extract(ticket);
  if (entry && received) *received = entry.mapped();
  return !entry.empty();
}

mfy_engine ThreadWorld::engine(int rank) {
  using U64 = std::uint64_t;
  mfy_engine table{};
  table.struct_size = sizeof table;
  table.name = "threads";
  table.owner = {[](void* data) { ++member(data).world->owners_released; }, &members_[static_cast<unsigned>(rank)]};
  table.rank = rank;
  table.size = options_.size;
  table.heap_backend = options_.heap_backend;
  table.message_backend = options_.message_backend;
  table.is_running = [](void* data) { return member(data).world->is_running.load(); };
  table.allocate = [](void* data, U64 size, U64, mfy_heap_block* block) {
    return member(data).world->allocate(member(data).rank, size, block);
  };
  table.free = [](void* data, mfy_heap_block block) -> mfy_status {
    member(data).world->free(block);
    return MFY_OK;
  };
  if (!options_.has_messages) {
    table.maximum = [](void* data, std::int64_t* values, U64 count) -> mfy_status {
      EXPECT_LE(count, U64{MFY_ENGINE_MAX_VALUES});
      ThreadWorld& world = *member(data).world;
      const U64 ticket = world.all_reduce(member(data), values, count, {MFY_DTYPE_INT, 64, 1}, MFY_REDUCTION_MAXIMUM);
      while (!world.test(ticket, nullptr)) std::this_thread::yield();
      return MFY_OK;
    };
    return table;
  }
  table.send = [](void* data, const void* source, U64 size, int to, int tag, U64* ticket) -> mfy_status {
    if (member(data).world->sends_fail) return mfy_fail(MFY_ERROR_DRIVER, "the test has cut the wire");
    *ticket = member(data).world->post(true, {0, member(data).rank, to, tag, const_cast<void*>(source), size});
    return MFY_OK;
  };
  table.receive = [](void* data, void* destination, U64 size, int from, int tag, U64* ticket) -> mfy_status {
    *ticket = member(data).world->post(false, {0, from, member(data).rank, tag, destination, size});
    return MFY_OK;
  };
  table.all_reduce = [](void* data, void* values, U64 count, mfy_dtype dtype, mfy_reduction how,
                        U64* ticket) -> mfy_status {
    *ticket = member(data).world->all_reduce(member(data), values, count, dtype, how);
    return MFY_OK;
  };
  table.test = [](void* data, U64 ticket, bool* done, U64* received) -> mfy_status {
    *done = member(data).world->test(ticket, received);
    return MFY_OK;
  };
  return table;
}

void ThreadWorld::run(const std::function<void(int)>& body) const {
  std::vector<std::jthread> threads;
  threads.reserve(members_.size());
  for (const Member& each : members_) threads.emplace_back(body, each.rank);
}

void ThreadWorld::run_team(const std::function<void(const Rank&)>& body) {
  run([&](int rank) {
    const Rank self(mf::Team::on(engine(rank)));
    body(self);
    self.team.close();
    self.stream.sync();
  });
}

void on_ranks(const std::function<void(const Rank&)>& body) {
  ThreadWorld world({});
  world.run_team(body);
  EXPECT_EQ(world.live_blocks, 0);
  EXPECT_EQ(world.owners_released, 3);
}
