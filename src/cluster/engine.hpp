// The library that connects the ranks of a team. Like a back end it trusts its arguments, decides nothing, and throws
// Failure when it is surprised. It takes one call at a time.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "backend/description.hpp"
#include "tensor/dtype.hpp"

namespace mfy {

/// Numbered like its namesake in the C API.
enum class Reduction : std::int32_t { sum, product, minimum, maximum };

struct HeapBlock {
  void* address = nullptr;
  void* handle = nullptr;
};

/// Names an operation that an engine has started.
using Ticket = std::uint64_t;

struct EngineFacts {
  std::string name;
  int rank = 0, size = 1;
  int node_rank = 0, node_size = 0;  // a size of 0: it cannot tell
  bool has_heap = false;
  bool has_messages = false;
  std::optional<Api> heap_api;     // the heap is device memory
  std::optional<Api> message_api;  // messages take device addresses
  std::optional<int> no_rank;      // its own number for nobody
  bool takes_any_thread = false;   // also while the application calls it on others
  bool outlives_team = true;       // it may write into an unfinished operation after its team has gone
};

inline constexpr int tag_count = 32768;

/// The engine's tags fall into three ranges. The notes of a message take the user's tag. Its pieces take a lane that
/// the receiver has picked, so that two messages with one tag never mix theirs. The last lane is the agreements'.
enum Channel : std::uint8_t { offers, answers, pieces };
constexpr int engine_tag(Channel channel, int number) { return channel * tag_count + number; }
inline constexpr int message_lanes = tag_count - 1;

class Engine {
 public:
  static constexpr Size max_values = 64;  // in one maximum
  static constexpr Size max_bytes = gib;  // in one message or reduction, as MPI counts in an int
  static constexpr DType int64{0, 64, 1};

  virtual ~Engine() = default;
  virtual bool is_running() = 0;
  virtual void close() = 0;

  /// These two need EngineFacts::has_heap.
  virtual HeapBlock allocate(Size bytes, Size alignment) = 0;
  virtual void free(HeapBlock block) = 0;

  /// Only for one without messages. It waits for all ranks.
  virtual void maximum(std::span<std::int64_t> values) = 0;

  /// The rest need EngineFacts::has_messages.
  virtual Ticket send(const void* source, Size bytes, int to, int tag) = 0;
  virtual Ticket receive(void* destination, Size bytes, int from, int tag) = 0;
  virtual Ticket all_reduce(void* values, Size count, DType type, Reduction reduction) = 0;
  /// `received` is null except for a receive.
  virtual bool test(Ticket ticket, Size* received) = 0;

  /// Returns whether there is no ticket, or none any more.
  bool has_finished(std::optional<Ticket>& ticket, Size* received = nullptr) {
    if (ticket && test(*ticket, received)) ticket.reset();
    return !ticket;
  }

  EngineFacts facts;
};

/// For a team of one: it has no heap, and delivers the rank's messages to itself.
std::unique_ptr<Engine> lone_engine();

}  // namespace mfy
