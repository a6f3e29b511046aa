// Everything that the double knows, as plain data behind one mutex.
#pragma once

#include <cuda.h>

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "control.hpp"
#include "handle_table.hpp"

namespace cuda_double {

class Storage;
struct Capture;
struct Event;
struct Function;
struct Module;
struct Stream;

/// One life of a device's primary context, from the first retain to the last release.
struct Context {
  int device = 0;
  std::uint64_t id = 0;
  CUresult fault = CUDA_SUCCESS;
  std::set<std::uint64_t> peers;  // ids of the contexts whose memory this one may access
  std::shared_ptr<Stream> legacy;
  std::map<std::uint64_t, std::shared_ptr<Stream>> per_thread;
  std::set<std::shared_ptr<Stream>> streams;  // all of them, including destroyed ones that still have work
};

enum class BlockKind { device, managed, pinned, registered };

/// An allocation or a registration. Queued commands share it, so they can tell that it was freed.
struct Block {
  BlockKind kind = BlockKind::device;
  std::shared_ptr<Context> owner;
  std::uint64_t id = 0;
  std::uintptr_t base = 0;  // the address that frees or unregisters it
  std::size_t size = 0;     // as requested
  // It spans `extent` bytes from each of these addresses. Device memory has no host address.
  std::uintptr_t host_begin = 0;
  std::uintptr_t device_begin = 0;
  std::size_t extent = 0;
  std::byte* data = nullptr;
  std::shared_ptr<Storage> storage;
  bool portable = true;
  bool mapped = true;
  bool read_only = false;
  bool alive = true;
  std::optional<CudaDoubleOwner> real_owner;
};

/// Bytes that a command touches. Pageable memory has no block.
struct Operand {
  std::shared_ptr<Block> block;
  std::byte* data = nullptr;
  std::size_t size = 0;
};

/// The point in a stream after its first `position` commands.
struct Mark {
  std::shared_ptr<Stream> stream;
  std::uint64_t position = 0;
};

enum class CommandKind {
  internal,   // the double's own code
  user_code,  // a kernel body or a host function
  callback,   // user code that also runs after a fault
};

struct Command {
  CommandKind kind = CommandKind::internal;
  std::vector<Mark> after;
  std::vector<Operand> operands;
  std::function<void(Command& self, CUresult status)> work;  // runs without the mutex; may be empty
};

struct Stream {
  std::shared_ptr<Context> context;
  CUstream handle = nullptr;
  bool blocking = true;  // ordered against the legacy stream
  bool destroyed = false;
  bool held = false;
  bool running = false;  // a command has left the queue and not finished
  std::deque<Command> queue;
  std::uint64_t submitted = 0;
  int queries = 0;
  std::shared_ptr<Capture> capture;
  std::set<std::size_t> captured;  // the capture's nodes that this stream is ordered after

  std::uint64_t finished() const { return submitted - queue.size() - (running ? 1 : 0); }
};

struct Device {
  std::map<int, int> attributes;
  std::size_t total_memory = 0;
  std::size_t used_memory = 0;
  std::uint64_t retains = 0;
  std::shared_ptr<Context> primary;  // null while not retained
  CUresult pending_fault = CUDA_SUCCESS;
};

struct Settings {
  bool peers_allowed = true;
  bool all_streams_held = false;
  bool shut_down = false;
  bool frees_wait = false;
  std::size_t max_registration = SIZE_MAX;
  CudaDoublePageable pageable = CudaDoublePageable::early;
  CudaDoubleRanges ranges = CudaDoubleRanges::exact;
};

struct Environment {
  int version = 13000;
  CUresult init_error = CUDA_SUCCESS;
  std::map<int, int> attributes;
  CudaDoublePageable pageable = CudaDoublePageable::early;
  bool frees_wait = false;
  bool fail_on_leaks = false;
};

/// A driver function's call count and injected failure.
struct Tally {
  std::uint64_t calls = 0;
  std::uint64_t skip = 0;
  std::uint64_t failures = 0;
  CUresult error = CUDA_SUCCESS;
};

struct KernelBody {
  CudaDoubleKernel function = nullptr;
  void* user = nullptr;
};

struct Driver {
  // The double's only lock. It guards all the types in this file, and is never held while a command runs or a
  // thread waits. Internal functions expect it to be held.
  std::mutex mutex;
  std::condition_variable progress;

  Environment environment;
  Settings settings;
  bool initialized = false;
  bool forked = false;
  std::uint64_t last_id = 0;
  std::uint64_t violations = 0;
  std::uint64_t reclaimed = 0;
  std::uint64_t blocked_threads = 0;
  std::map<std::string_view, Tally> tallies;
  Tally any_function;
  std::map<std::string, KernelBody> kernels;

  std::vector<Device> devices;
  std::map<std::uintptr_t, std::shared_ptr<Block>> blocks;  // by host_begin and by device_begin
  std::vector<std::shared_ptr<Storage>> kept_after_shutdown;
  CudaDoubleCounts memory_counts{};
  std::set<std::shared_ptr<Capture>> captures;  // those in progress
  HandleTable<CUstream, Stream> streams{0x5100'0000'0000};
  HandleTable<CUevent, Event> events{0x5200'0000'0000};
  HandleTable<CUmodule, Module> modules{0x5300'0000'0000};
  HandleTable<CUfunction, Function> functions{0x5400'0000'0000};
  HandleTable<CUgraph, Capture> graphs{0x5500'0000'0000};
};

/// Trivially destructible, because static destructors call the driver after thread-local ones have run.
struct ThreadState {
  static constexpr std::size_t max_depth = 256;
  int context_stack[max_depth];  // device ordinals
  std::size_t depth;
  std::uint64_t id;
  CUstreamCaptureMode capture_mode;
  bool in_user_code;
};

/// Created on first use and never destroyed. Needs no lock.
Driver& driver();
ThreadState& this_thread();

/// Puts settings, attributes, capacities and tallies back to their defaults.
void restore_defaults(Driver& state);

}  // namespace cuda_double
