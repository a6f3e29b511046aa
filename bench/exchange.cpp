// Two ranks swap buffers and faces of a grid, and reduce a number, beside the way that solvers do it with MPI alone.
#include <iostream>
#include <memferry/interop/mpi.hpp>
#include <thread>

#include "run.hpp"

#ifdef BENCH_WITH_OPENCL
#include <memferry/interop/opencl.hpp>
#endif

namespace bench {
namespace {

using Words = std::vector<std::uint32_t>;

Words words_of(int rank, std::size_t bytes) {
  Words words(bytes / sizeof(std::uint32_t));
  randomise(words, bytes + static_cast<unsigned>(rank));
  return words;
}

struct Rival {
  std::string name;
  std::function<void()> exchange;
  std::function<Words()> received;
};

void swap_on_host(const Words& out, Words& in, int other) {
  const auto count = static_cast<int>(out.size());
  MPI_Sendrecv(out.data(), count, MPI_UINT32_T, other, 0, in.data(), count, MPI_UINT32_T, other, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
}

/// `exchange(stream, out, in)` on device buffers of memferry's.
template <class Exchange>
Rival on_buffers(std::string name, const mf::Device& device, const Words& own, Exchange&& exchange) {
  const mf::Stream stream = device.stream();
  const auto out = device.allocate<std::uint32_t>(own.size());
  const auto in = device.allocate<std::uint32_t>(own.size());
  stream.copy(own, out);
  stream.fill(in, 0);
  stream.sync();
  return {std::move(name), [=]() mutable { exchange(stream, out, in); },
          [=] {
            Words words(in.size());
            stream.copy(in, words);
            return words;
          }};
}

Rival through_team(const mf::Team& team, const Words& own, mf::Route route) {
  const int other = 1 - team.rank();
  return on_buffers(route == mf::Route::none ? "memferry" : "staged", team.device(), own,
                    [=](const auto& stream, const auto& out, const auto& in) {
                      team.exchange(stream, out, other, in, other, {.route = route});
                    });
}

#ifdef BENCH_WITH_OPENCL
Rival by_hand_on_opencl(const mf::Device& device, Words own, int other) {
  const mf::Stream keeps_queue = device.stream();
  cl_command_queue queue = mf::opencl::queue(keeps_queue);
  const std::size_t bytes = own.size() * sizeof own[0];
  const auto create = [&] {
    cl_mem made = clCreateBuffer(mf::opencl::context(device), CL_MEM_COPY_HOST_PTR, bytes, own.data(), nullptr);
    verify(made != nullptr, "clCreateBuffer succeeds");
    return std::shared_ptr<std::remove_pointer_t<cl_mem>>(made, clReleaseMemObject);
  };
  const auto read = [keeps_queue, queue, bytes](cl_mem from, Words& to) {
    verify(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, bytes, to.data(), 0, nullptr, nullptr) == CL_SUCCESS,
           "clEnqueueReadBuffer succeeds");
  };
  const auto out = create();
  const auto in = create();
  return {"read, Sendrecv, write",
          [=, sent = own, got = own]() mutable {
            read(out.get(), sent);
            swap_on_host(sent, got, other);
            verify(
                clEnqueueWriteBuffer(queue, in.get(), CL_TRUE, 0, bytes, got.data(), 0, nullptr, nullptr) == CL_SUCCESS,
                "clEnqueueWriteBuffer succeeds");
          },
          [=, words = own]() mutable {
            read(in.get(), words);
            return words;
          }};
}
#endif

Rival by_hand(const mf::Device& device, const Words& own, int other) {
#ifdef BENCH_WITH_OPENCL
  if (device.info().backend == mf::Backend::opencl) return by_hand_on_opencl(device, own, other);
#endif
  return on_buffers("copy, Sendrecv, copy", device, own,
                    [other, sent = own, got = own](const auto& stream, const auto& out, const auto& in) mutable {
                      stream.copy(out, sent);
                      swap_on_host(sent, got, other);
                      stream.copy(got, in);
                      stream.sync();
                    });
}

/// What MPI alone takes, with no device.
Rival on_host(const Words& own, int other) {
  const auto got = std::make_shared<Words>(own);
  return {"Sendrecv alone", [=] { swap_on_host(own, *got, other); }, [=] { return *got; }};
}

/// Both ranks make the same number of calls, after one that is discarded, and the slower one counts.
sampling::Sampler sampler_of(const Rival& rival, std::size_t calls) {
  return [&rival, calls] {
    rival.exchange();
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = sampling::seconds_of([&] {
      for (std::size_t call = 0; call < calls; ++call) rival.exchange();
    });
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds / static_cast<double>(calls);
  };
}

template <std::size_t count>
std::vector<Timing> time_all(const Run& run, const std::array<Rival, count>& rivals, std::size_t calls) {
  std::vector<sampling::Sampler> samplers;
  samplers.reserve(count);
  for (const Rival& rival : rivals) samplers.push_back(sampler_of(rival, calls));
  std::vector<Timing> timings;
  for (const auto& seconds : sampling::interleave(samplers, run.rounds()))
    timings.push_back({rivals.at(timings.size()).name, seconds});
  return timings;
}

void measure(const Run& run, const mf::Team& team, const std::string& work, std::size_t bytes, std::size_t calls,
             double target) {
  const int other = 1 - team.rank();
  const Words own = words_of(team.rank(), bytes);
  const std::array rivals{through_team(team, own, mf::Route::none), by_hand(team.device(), own, other),
                          through_team(team, own, mf::Route::staged), on_host(own, other)};
  const std::vector<Timing> timings = time_all(run, rivals, calls);
  for (const Rival& rival : rivals) verify(rival.received() == words_of(other, bytes), "the other rank's words arrive");
  if (team.rank() != 0) return;
  run.compare(work, timings[0], timings[1], speedup_of(team.device().info().direct_access ? target : 0));
  run.compare(work, timings[2], timings[1]);
  run.compare(work, timings[0], timings[3]);
}

mf::Buffer<std::uint32_t> pinned_with(const mf::Device& device, const Words& words) {
  const auto buffer = device.allocate<std::uint32_t>(words.size(), mf::Memory::pinned);
  std::ranges::copy(words, buffer.span().begin());
  return buffer;
}

Words words_in(const mf::Buffer<std::uint32_t>& pinned) { return {pinned.span().begin(), pinned.span().end()}; }

void measure_host_memory(const Run& run, const mf::Team& team, std::size_t bytes) {
  const int other = 1 - team.rank();
  const mf::Stream stream = team.device().stream();
  const Words own = words_of(team.rank(), bytes);
  const auto out = pinned_with(team.device(), own);
  const auto in = pinned_with(team.device(), own);
  const std::array rivals{
      Rival{"memferry", [&] { team.exchange(stream, out, other, in, other); }, [&] { return words_in(in); }},
      on_host(own, other)};
  const std::vector<Timing> timings = time_all(run, rivals, run.scaled(2000, 2));
  for (const Rival& rival : rivals) verify(rival.received() == words_of(other, bytes), "the other rank's words arrive");
  if (team.rank() == 0) run.compare(size_name(bytes) + ", pinned", timings[0], timings[1], cost_within(1.2));
}

void measure_collectives(const Run& run, const mf::Team& team) {
  const mf::Stream stream = team.device().stream();
  const auto ours = team.device().allocate<double>(1, mf::Memory::pinned);
  double& sum = ours.span()[0];
  double theirs = 0;
  const double own = words_of(team.rank(), 4)[0];
  mf::Scratch scratch(team);
  const std::array rivals{
      Rival{"memferry", [&] { sum = own, team.all_reduce(stream, ours); }, {}},
      Rival{"memferry", [&] { scratch.reserve(8); }, {}},
      Rival{"MPI_Allreduce", [&] { MPI_Allreduce(&own, &theirs, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }, {}}};
  const std::vector<Timing> timings = time_all(run, rivals, run.scaled(2000, 2));
  verify(sum == theirs && scratch.capacity() == 8, "the sums agree");
  if (team.rank() != 0) return;
  run.compare("all_reduce of 8 B", timings[0], timings[2], cost_within(1.3));
  run.compare("a reserve that fits", timings[1], timings[2], cost_within(1.3));
}

/// The face of a cube of doubles in which no two are neighbours in memory.
void measure_face(const Run& run, const mf::Team& team) {
  const int other = 1 - team.rank();
  const std::size_t side = run.scaled(256, 16);
  const mf::Stream stream = team.device().stream();
  const Words own = words_of(team.rank(), side * side * side * sizeof(double));
  const std::array grids{pinned_with(team.device(), own), pinned_with(team.device(), own)};
  const mf::Tensor grid(grids[0].as<double>(), mf::Layout::dense(mf::dtype::float64, {side, side, side}));
  const mf::Tensor inner = grid.select(2, side - 2);
  const mf::Tensor ghosts = grid.select(2, 0);
  const std::span<double> cells = grids[1].as<double>().span();
  std::vector<double> out(side * side);
  std::vector<double> in(out.size());
  const auto pack_by_hand = [&] {
    const auto count = static_cast<int>(out.size());
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = cells[i * side + side - 2];
    MPI_Sendrecv(out.data(), count, MPI_DOUBLE, other, 0, in.data(), count, MPI_DOUBLE, other, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (std::size_t i = 0; i < in.size(); ++i) cells[i * side] = in[i];
  };
  const std::array rivals{Rival{"memferry", [&] { team.exchange(stream, inner, other, ghosts, other); }, {}},
                          Rival{"pack, Sendrecv, unpack", pack_by_hand, {}}};
  const std::vector<Timing> timings = time_all(run, rivals, run.scaled(5, 1));
  verify(words_in(grids[0]) == words_in(grids[1]) && words_in(grids[0]) != own, "both faces arrive");
  if (team.rank() == 0) run.compare("a strided face of a grid", timings[0], timings[1], speedup_of(1.5));
}

/// Rank 0 starts a halo behind a short kernel, and waits for a long one. Rank 1 notes when the halo is there.
void measure_overlap(const Run& run, const mf::Team& team, std::size_t bytes) {
  const std::chrono::milliseconds kernel(run.scaled(200, 2));
  const mf::Stream stream = team.device().stream();
  const auto halo = team.device().allocate<std::uint32_t>(bytes / sizeof(std::uint32_t));
  Words words = words_of(team.rank(), bytes);
  stream.copy(words, halo);
  stream.sync();
  team.barrier();
  double seconds = sampling::seconds_of([&] {
    if (team.rank() == 1) return static_cast<void>(team.receive(stream, halo, 0));
    stream.call([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
    const mf::Request send = team.start_send(stream, halo, 1);
    stream.call([kernel] { std::this_thread::sleep_for(kernel); });
    stream.sync();
    send.wait();
  });
  stream.copy(halo, words);
  verify(words == words_of(0, bytes), "the halo arrives");
  MPI_Bcast(&seconds, 1, MPI_DOUBLE, 1, MPI_COMM_WORLD);
  if (team.rank() != 0) return;
  run.count("a halo of " + size_name(bytes) + " beside a kernel of 200 ms", seconds * 1e3, "ms to arrive",
            run.scaled(1, 0) != 0 ? std::optional(200.0) : std::nullopt);
}

}  // namespace
}  // namespace bench

int main(int count, char** arguments) {
  using namespace bench;
  int provided = 0;
  MPI_Init_thread(&count, &arguments, MPI_THREAD_FUNNELED, &provided);
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const bool quick = count == 2 && std::string_view(arguments[1]) == "--quick";
  if (ranks != 2 || count != (quick ? 2 : 1)) {
    std::cerr << "usage: mpirun -n 2 memferry_exchange_benchmark [--quick]\nMEMFERRY_DEVICE names the device.\n";
    MPI_Finalize();
    return 2;
  }
  try {
    const mf::Team team = mf::mpi::team(MPI_COMM_WORLD);
    Run run("", quick);
    if (team.rank() == 0) run.begin("Two ranks exchange device buffers", team.device());
    const std::size_t large = run.scaled(64 * mib, 2 * mib);
    measure(run, team, size_name(large), large, 1, 3);
    measure(run, team, "1 KiB", kib, run.scaled(200, 2), 10);
    for (const std::size_t bytes : {std::size_t{64}, std::size_t{8000}}) measure_host_memory(run, team, bytes);
    measure_collectives(run, team);
    measure_face(run, team);
    for (const std::size_t bytes : {8 * kib, 4 * mib}) measure_overlap(run, team, bytes);
    team.close();
  } catch (const std::exception& error) {
    std::cerr << "memferry_exchange_benchmark: " << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
