// Checks the NVSHMEM adapter on GPUs. Start it with NVSHMEM's launcher, one PE for each GPU.
#include <iostream>
#include <memferry/interop/nvshmem.hpp>
#include <memferry/memferry.hpp>

namespace mf = memferry;

namespace {

bool puts_reach_the_next_pe(const mf::Team& team) {
  const mf::Stream stream = team.device().stream();
  mf::Buffer<int> values = team.allocate<int>(2);
  stream.fill(values, team.rank());
  stream.sync();
  team.barrier();
  nvshmem_int_put(team.address(values) + 1, team.address(values), 1, (team.rank() + 1) % team.size());
  nvshmem_barrier_all();
  std::array<int, 2> got{};
  stream.copy(values, got);
  team.free(values);
  return got[1] == (team.rank() + team.size() - 1) % team.size();
}

}  // namespace

int main() try {
  constexpr int skipped = 77;
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    std::cout << "skipped: there is no GPU\n";
    return skipped;
  }
  if (nvshmemx_hostlib_init_attr(0, nullptr) != 0) throw std::runtime_error("NVSHMEM did not start");
  cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % devices);
  const mf::Team team = mf::nvshmem::team();
  const bool right = puts_reach_the_next_pe(team);
  team.close();
  nvshmemx_hostlib_finalize();
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
