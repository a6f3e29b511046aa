// The steps of a batched copy.
#include <cstring>

#include "base/cpu/cpu_scatter.hpp"
#include "transfer/ring.hpp"
#include "transfer/scattered_steps.hpp"

namespace mfy {
namespace {

constexpr Size largest_unit = 16;

/// Hands out a list's pieces in order, cut to size.
class Cursor {
 public:
  explicit Cursor(const Pieces& pieces) : rest_(pieces) {}
  bool done() const { return rest_.empty(); }

  Piece next(Size limit) {
    const Piece& whole = rest_.front();
    const Piece part{{whole.offset[source] + into_, whole.offset[destination] + into_},
                     std::min(whole.bytes - into_, limit)};
    into_ += part.bytes;
    if (into_ == whole.bytes) {
      into_ = 0;
      rest_ = rest_.subspan(1);
    }
    return part;
  }

 private:
  std::span<const Piece> rest_;
  Size into_ = 0;
};

/// One step through dense memory: the pieces into it, and the same pieces out of it.
struct Step {
  std::array<Pieces, 2> by_role;  // that Role's side is the user's, and the other is the dense memory
  Size bytes = 0;

  /// `for_table`: each piece also takes room for its entry, and lies aligned as its size allows.
  Step(Cursor& cursor, Size room, bool for_table) {
    const Size overhead = for_table ? sizeof(Piece) + largest_unit : 0;
    for (Size left = room; !cursor.done() && left >= overhead + (for_table ? largest_unit : 1);) {
      const Piece piece =
          cursor.next(for_table ? std::min(round_down(left - overhead, largest_unit), largest_table_piece) : left);
      const Size at = for_table ? round_up(bytes, alignment_of(piece.bytes | largest_unit)) : bytes;
      by_role[source].push_back({{piece.offset[source], at}, piece.bytes});
      by_role[destination].push_back({{at, piece.offset[destination]}, piece.bytes});
      left -= at + piece.bytes - bytes + (for_table ? sizeof(Piece) : 0);
      bytes = at + piece.bytes;
    }
  }
};

bool is_contiguous(const Pieces& pieces, Role role) {
  const auto apart = [=](const Piece& a, const Piece& b) { return a.offset[role] + a.bytes != b.offset[role]; };
  return std::ranges::adjacent_find(pieces, apart) == pieces.end();
}

/// Queues a plain copy that has the room at one end.
void submit_with(Stream& stream, Room& room, const End& from, const End& to, Size bytes) {
  stream.submit(std::array{from.read(), to.write(bytes)}, [&](Queue& queue, Tick tick) {
    room.used_by(tick);
    enqueue_copy(queue, from, to, bytes);
  });
}

/// The data lies at the start of the room and of the workspace, and the table after it, so an upload is one copy.
void submit_step(Stream& stream, const Spans& ends, const Step& step, Room& room, const Span& workspace) {
  const Role host = host_role(ends);
  const Pieces& table = step.by_role[other_than(host)];
  const Size table_at = round_up(step.bytes, alignof(Piece));
  const Size table_bytes = table.size() * sizeof(Piece);
  std::memcpy(room.data() + table_at, table.data(), table_bytes);

  const End slot = End::of_room(room.data());
  const Size first = host == source ? 0 : table_at;
  submit_with(stream, room, slot + first, workspace.end + first, table_at + table_bytes - first);
  Spans on_device = ends;
  on_device[host] = {workspace.end, step.bytes};
  launch_table(stream, {workspace.end + table_at, table_bytes}, table.size(), step.bytes, on_device[source],
               on_device[destination]);
  if (host == destination) submit_with(stream, room, workspace.end, slot, step.bytes);
}

}  // namespace

DriverLoad load_of(const Pieces& pieces) {
  DriverLoad load{0, pieces.size(), pieces.size()};
  for (const Piece& piece : pieces) load.bytes += piece.bytes;
  return load;
}

void hand_to_driver(Stream& stream, const Spans& ends, const Pieces& pieces) {
  const End& host = ends[host_role(ends)].end;
  stream.submit(accesses_of(ends), [&](Queue& queue, Tick) {
    queue.copy_pieces(driver_end(ends[source]), driver_end(ends[destination]), pieces,
                      host.place.storage || (host.pinned && !host.has_seams));
  });
}

bool run_kernel(Stream& stream, const Spans& ends, const Pieces& pieces) {
  Size entries = 0;
  for (const Piece& piece : pieces) entries += divide_up(piece.bytes, largest_table_piece);
  if (!has_kernels(stream.device())) return false;
  const Ref<Allocation> workspace = take_workspace(stream, std::min(entries * sizeof(Piece), largest_step));
  if (!workspace) return false;

  Ring ring(stream);
  const Span table = span_of(stream, *workspace);
  for (Cursor cursor(pieces); !cursor.done();) {
    Room room = ring.take(table.bytes);
    Size count = 0;
    Size bytes = 0;
    for (; count < room.size() / sizeof(Piece) && !cursor.done(); ++count) {
      const Piece piece = cursor.next(largest_table_piece);
      std::memcpy(room.data() + count * sizeof piece, &piece, sizeof piece);
      bytes += piece.bytes;
    }
    submit_with(stream, room, End::of_room(room.data()), table.end, count * sizeof(Piece));
    launch_table(stream, {table.end, count * sizeof(Piece)}, count, bytes, ends[source], ends[destination]);
  }
  return true;
}

bool pack_on_host(Stream& stream, const Spans& ends, const Pieces& pieces) {
  const Role host = host_role(ends);
  const Role device = other_than(host);
  const bool needs_table = !is_contiguous(pieces, device);
  const Size bytes = load_of(pieces).bytes;
  const Size entries = needs_table ? pieces.size() + bytes / largest_table_piece + 2 : 0;
  const Size whole = bytes + entries * (sizeof(Piece) + largest_unit);
  const Size step_bytes = std::min({Ring::step_for(whole), largest_step, whole});
  Ref<Allocation> workspace;
  if (needs_table && has_kernels(stream.device())) workspace = take_workspace(stream, step_bytes);
  if (needs_table && !workspace) return false;

  Ring ring(stream);
  std::byte* const memory = ends[host].end.host;
  for (Cursor cursor(pieces); !cursor.done();) {
    Room room = ring.take(step_bytes);
    Step step(cursor, room.size(), needs_table);
    if (host == source) cpu_copy(room.data(), memory, step.by_role[source]);
    if (needs_table) {
      submit_step(stream, ends, step, room, span_of(stream, *workspace));
    } else {
      std::array<End, 2> plain;
      plain[host] = End::of_room(room.data());
      plain[device] = ends[device].end + step.by_role[device].front().offset[device];
      submit_with(stream, room, plain[source], plain[destination], step.bytes);
    }
    if (host == source) continue;
    ring.when_written(std::move(room), [memory, list = std::move(step.by_role[destination])](std::byte* data) {
      cpu_copy(memory, data, list);
    });
  }
  ring.finish();
  return true;
}

void for_each_relay(const Pieces& pieces, const std::function<void(const Pieces&, const Pieces&)>& step) {
  for (Cursor cursor(pieces); !cursor.done();) {
    const Step next(cursor, largest_step, false);
    step(next.by_role[source], next.by_role[destination]);
  }
}

}  // namespace mfy
