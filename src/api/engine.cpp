#include "api/engine.hpp"

namespace mfy {
namespace {

static_assert(Engine::max_values == MFY_ENGINE_MAX_VALUES && Engine::max_bytes == MFY_ENGINE_MAX_BYTES &&
              3 * tag_count - 1 == MFY_ENGINE_MAX_TAG && tag_count - 1 == MFY_MAX_TAG);
static_assert(static_cast<int>(Reduction::maximum) == MFY_REDUCTION_MAXIMUM && Engine::int64.code == MFY_DTYPE_INT);

std::optional<Api> optional_api(mfy_backend backend) {
  return backend == 0 ? std::nullopt : std::optional(api_from_c(backend));
}

EngineFacts facts_of(const mfy_engine& table) {
  const auto is_among = [](int rank, int size) { return rank >= 0 && rank < size; };
  if (!table.name) refuse_null("the engine's name");
  if (!is_among(table.rank, table.size) ||
      (table.node_size != 0 && (!is_among(table.node_rank, table.node_size) || table.node_size > table.size))) {
    fail(Code::invalid_argument, "the engine says that this is rank ", table.rank, " of ", table.size, ", and ",
         table.node_rank, " of ", table.node_size, " on its node");
  }
  if (table.no_rank > 0) fail(Code::invalid_argument, "the engine's no_rank is ", table.no_rank, ", not negative");
  const bool has_messages = table.send && table.receive && table.all_reduce && table.test;
  const bool has_none = !table.send && !table.receive && !table.all_reduce && !table.test;
  if (!table.allocate || !table.free || !(has_messages || (has_none && table.maximum))) {
    fail(Code::invalid_argument,
         "an engine needs allocate and free, and either maximum or all of send, receive, all_reduce and test");
  }
  return {table.name,
          table.rank,
          table.size,
          table.node_rank,
          table.node_size,
          true,
          has_messages,
          optional_api(table.heap_backend),
          optional_api(table.message_backend),
          table.no_rank == 0 ? std::nullopt : std::optional(table.no_rank),
          table.any_thread};
}

class TableEngine final : public Engine {
 public:
  TableEngine(const mfy_engine& table, std::shared_ptr<Owner> owner) : table_(table), owner_(std::move(owner)) {
    facts = facts_of(table);
  }

  bool is_running() override { return !table_.is_running || table_.is_running(table_.owner.data); }
  void close() override {
    if (table_.close) call(table_.close);
  }

  HeapBlock allocate(Size bytes, Size alignment) override {
    mfy_heap_block block{};
    call(table_.allocate, bytes, alignment, &block);
    if (!block.address) {
      fail(Code::out_of_memory, "the symmetric heap of ", facts.name, " has no room for ", Bytes{bytes});
    }
    return {block.address, block.handle};
  }
  void free(HeapBlock block) override { call(table_.free, mfy_heap_block{block.address, block.handle}); }

  void maximum(std::span<std::int64_t> values) override { call(table_.maximum, values.data(), values.size()); }

  Ticket send(const void* source, Size bytes, int to, int tag) override {
    return start(table_.send, source, bytes, to, tag);
  }
  Ticket receive(void* destination, Size bytes, int from, int tag) override {
    return start(table_.receive, destination, bytes, from, tag);
  }
  Ticket all_reduce(void* values, Size count, DType type, Reduction reduction) override {
    return start(table_.all_reduce, values, count, mfy_dtype{type.code, type.bits, type.lanes},
                 static_cast<mfy_reduction>(reduction));
  }
  bool test(Ticket ticket, Size* received) override {
    bool done = false;
    call(table_.test, ticket, &done, received);
    return done;
  }

 private:
  template <class Function, class... Arguments>
  void call(Function function, Arguments... arguments) {
    // A call that succeeds leaves the thread's last error alone, which the user may not have read yet.
    const mfy_status status = function(table_.owner.data, arguments...);
    if (status == MFY_OK) return;
    const bool is_known = status > MFY_OK && status <= MFY_ERROR_CANCELLED;
    fail(is_known ? static_cast<Code>(status) : Code::driver, facts.name, " failed: ", std::string(mfy_last_error()));
  }
  template <class Function, class... Arguments>
  Ticket start(Function function, Arguments... arguments) {
    Ticket ticket = 0;
    call(function, arguments..., &ticket);
    return ticket;
  }

  const mfy_engine table_;
  const std::shared_ptr<Owner> owner_;
};

}  // namespace

std::unique_ptr<Engine> engine_from_c(const mfy_engine& table, std::shared_ptr<Owner> owner) {
  return std::make_unique<TableEngine>(table, std::move(owner));
}

}  // namespace mfy
