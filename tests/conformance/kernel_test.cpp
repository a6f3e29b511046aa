#include <latch>
#include <thread>

#include "conformance/kernels.hpp"

namespace {

using namespace kernels;

class Kernels : public EveryDevice {
 protected:
  static constexpr Word n = 300;  // no whole number of the groups that a device would choose

  bool runs_host_functions() const { return info.backend == mf::Backend::host || info.backend == mf::Backend::sim; }

  mf::Kernel add = add_amount();
  mf::Buffer<Word> in = upload(stream, ramp(n));
  mf::Buffer<Word> out = upload(stream, Words(n));
};

TEST_F(Kernels, RunInStreamOrderWithTheValuesThatTheyWereGiven) {
  Word amount = 1;
  stream.launch(add, n, n, mf::Buffer<const Word>(in), out, amount);
  amount = 10;
  stream.launch(add, n, n, out, out, amount);
  amount = 0;
  stream.copy(Words(n, 7), in);  // must not overtake the first launch
  EXPECT_EQ(download(stream, out), ramp(n, 11));
}

TEST_F(Kernels, CoverGridsOfOneToThreeAxes) {
  const mf::Kernel kernel = coordinates();
  for (const mf::Grid& grid :
       {mf::Grid(259), mf::Grid(5, 7), mf::Grid(3, 1, 67), mf::Grid(4, 6, 2).in_groups_of(2, 3)}) {
    const Box box{Word(grid.size[0]), Word(grid.size[1]), Word(grid.size[2])};
    Words expected(box.width * box.height * box.depth);
    const auto cells = upload(stream, expected);
    for (Word i = 0; i < expected.size(); ++i) {
      expected[i] = i % box.width + 1000 * (i / box.width % box.height) + 1000000 * (i / box.width / box.height);
    }
    stream.launch(kernel, grid, box, cells);
    EXPECT_EQ(download(stream, cells), expected);
  }
}

TEST_F(Kernels, GiveEachGroupItsLocalMemory) {
  const mf::Kernel reverse = reverse_groups();
  const mf::Grid grid = mf::Grid(8).in_groups_of(4);
  EXPECT_FAILS(invalid_argument, stream.launch(reverse, grid, mf::LocalMemory{0}, in), "local memory");
  EXPECT_FAILS(invalid_argument, stream.launch(reverse, grid, mf::LocalMemory{gib}, in), "local memory");
  stream.launch(reverse, grid, mf::LocalMemory{4 * sizeof(Word)}, in);
  EXPECT_EQ(download(stream, in.first(9)), (Words{3, 2, 1, 0, 7, 6, 5, 4, 8}));
}

TEST_F(Kernels, TakeSlicesOfOneBuffer) {
  const std::size_t step = std::max<std::size_t>(info.alignment / sizeof(Word), 8);
  Words expected = ramp(3 * step);
  const auto all = upload(stream, expected);
  stream.launch(add, 4, Word{4}, all.first(4), all.slice(step, 4), Word{1000});
  stream.launch(add, 2, Word{2}, all.slice(2 * step, 2), all.slice(2 * step, 5), Word{5000});
  std::iota(&expected[step], &expected[step + 4], 1000);
  expected[2 * step] += 5000;
  expected[2 * step + 1] += 5000;
  EXPECT_EQ(download(stream, all), expected);
}

TEST_F(Kernels, TakeAnySliceExceptWhereOpenclCannotAddressIt) {
  const auto launch = [&] { stream.launch(add, 2, Word{2}, in.drop_front(1), out, Word{10}); };
  if (info.backend == mf::Backend::opencl) {
    EXPECT_FAILS(invalid_argument, launch(), "offset 4", "multiple of " + std::to_string(info.alignment));
    EXPECT_FAILS(overlap, stream.launch(add, 1, Word{1}, in, in.drop_front(info.alignment / sizeof(Word)), Word{0}));
    EXPECT_EQ(download(stream, out.first(3)), (Words{0, 0, 0}));
  } else {
    launch();
    EXPECT_EQ(download(stream, out.first(3)), (Words{11, 12, 0}));
  }
}

TEST_F(Kernels, KeepTheirBuffersAndThemselvesAlive) {
  stream.launch(add_amount(), n, n, upload(stream, ramp(n, 5)), out, Word{1});
  const mf::Stream other = device.stream();
  other.fill(other.allocate<Word>(n), 0);
  other.sync();
  device.trim();
  EXPECT_EQ(download(stream, out), ramp(n, 6));
}

TEST_F(Kernels, WorkOnImportsAndSharedMemory) {
  for (const mf::Sharing sharing : {mf::Sharing::prefer, mf::Sharing::never}) {
    const MappedPages pages(page);
    const std::span home(reinterpret_cast<Word*>(pages.data()), page / sizeof(Word));
    const auto import = device.import_host(home, {.sharing = sharing});
    home[1] = 40;
    stream.publish(import);
    stream.launch(add, 2, Word{2}, import, import, Word{2});
    stream.fetch(import);
    stream.sync();
    EXPECT_EQ(Words(&home[0], &home[3]), (Words{2, 42, 0}));
  }
  if (!info.offers_shared) return;
  const auto shared = device.allocate<Word>(n, mf::Memory::shared);
  stream.launch(add, n, n, in, shared, Word{3});
  EXPECT_EQ(stream.map_read(shared)[n - 1], n + 2);
}

TEST_F(Kernels, TakeHostBuffersOnlyWhereTheDeviceCanAddressThem) {
  Words plain(n);
  const auto pinned = device.allocate<Word>(n, mf::Memory::pinned);
  const bool is_host = info.backend == mf::Backend::host;
  const bool maps_pinned = is_host || device.find_pinned(pinned.span().data()).value().device_address;
  for (const auto& [buffer, addressed] : {std::pair(device.borrow(plain), is_host), std::pair(pinned, maps_pinned)}) {
    const mf::Buffer<Word>& target = buffer;
    if (addressed) {
      stream.launch(add, n, n, in, target, Word{9});
      stream.copy(target.span(), out);  // a plain upload, which has to wait for the kernel's writes
      EXPECT_EQ(download(stream, out), ramp(n, 9));
    } else {
      EXPECT_FAILS(unsupported, stream.launch(add, n, n, in, target, Word{9}), "cannot address");
      EXPECT_FAILS(unsupported, stream.native(target), "cannot address");
    }
  }
}

TEST_F(Kernels, DoNothingOverAnEmptyGridAndTakeEmptyBuffers) {
  stream.launch(add, {n, 0}, n, in, out, Word{1});
  stream.launch(add, 1, Word{0}, mf::Buffer<Word>(), out.last(0), Word{1});
  EXPECT_EQ(download(stream, out), Words(n));
}

TEST_F(Kernels, LaunchFromSeveralThreadsAtOnce) {
  constexpr Word thread_count = 4;
  constexpr Word launches = 25;
  std::latch start(thread_count);
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (Word amount = 1; amount <= thread_count; ++amount) {
    threads.emplace_back([&, amount] {
      const mf::Stream mine = amount % 2 == 0 ? stream : device.stream();
      const auto sum = upload(mine, {0});
      start.arrive_and_wait();
      for (Word i = 0; i < launches; ++i) mine.launch(add, 1, Word{1}, sum, sum, amount);
      EXPECT_EQ(download(mine, sum), Words{launches * amount});
    });
  }
}

TEST_F(Kernels, RefuseWrongArgumentsAndLeaveTheStreamUsable) {
  const Word one = 1;
  EXPECT_FAILS(invalid_argument, stream.launch(add, n, n, in, out), "'add_amount' takes 4", "given 3");
  EXPECT_FAILS(invalid_argument, stream.launch(add, n, n, in, out, one, one), "takes 4", "given 5");
  EXPECT_FAILS(invalid_argument, stream.launch(add, n, n, one, out, one), "argument 1");
  EXPECT_FAILS(invalid_argument, stream.launch(add, n, n, in, out, in), "argument 3");
  EXPECT_FAILS(invalid_argument, stream.launch(add, n, n, in, out, std::uint64_t{1}), "argument 3");
  EXPECT_FAILS(invalid_argument, stream.launch(add, mf::Grid(n).in_groups_of(7), n, in, out, one), "300", "of 7");
  EXPECT_FAILS(invalid_argument, stream.launch(add, mf::Grid(n, 1).in_groups_of(1, 0), n, in, out, one), "axis 1");
  EXPECT_FAILS(out_of_range, stream.launch(add, {SIZE_MAX / 2, 3}, n, in, out, one), "work items");
  EXPECT_FAILS(invalid_argument, stream.launch(mf::Kernel(), n));

  const auto foreign = mf::Device::open(info.backend == mf::Backend::sim ? "host" : "sim").allocate<Word>(n);
  EXPECT_FAILS(invalid_argument, stream.launch(add, n, n, foreign, out, one), foreign.device().info().name, info.name);
  EXPECT_FAILS(invalid_argument, stream.native(foreign), "belongs to");
  {
    const auto view = stream.map_read(out);
    EXPECT_FAILS(busy, stream.launch(add, n, n, in, out, one));
    EXPECT_FAILS(busy, stream.native(out));
  }
  if (runs_host_functions()) {
    EXPECT_FAILS(read_only, stream.launch(add, n, n, in, mf::Buffer<const Word>(out), one), "argument 2");
    EXPECT_FAILS(invalid_argument, stream.launch(add, 1, one, in.as<Byte>().first(7), out, one), "elements of 4");
  } else {
    EXPECT_FAILS(invalid_argument, stream.launch(add, mf::Grid(mib).in_groups_of(mib), n, in, out, one), "1048576");
    EXPECT_FAILS(invalid_argument,
                 stream.launch(reverse_groups(), mf::Grid(1).in_groups_of(1), mf::LocalMemory{15 * mib}, in),
                 "local memory");
  }
  EXPECT_EQ(download(stream, out), Words(n));
}

TEST_F(Kernels, SayWhichFormIsMissing) {
  mf::KernelSource source{
      .name = "add_amount", .opencl = opencl, .cuda = ptx, .hip = hip, .host = [](const mf::Grid&) {}};
  std::string_view needed = "host function";
  if (info.backend == mf::Backend::opencl) {
    source.opencl.clear();
    needed = "OpenCL C";
  } else if (info.backend == mf::Backend::cuda) {
    source.cuda.clear();
    needed = "PTX";
  } else if (info.backend == mf::Backend::hip) {
    source.hip.clear();
    needed = "HIP source";
  } else {
    source.host = {};
  }
  EXPECT_FAILS(unsupported, device.build(mf::Kernel(source)), "'add_amount'", info.name, needed);
  EXPECT_FAILS(unsupported, stream.launch(mf::Kernel(source), 1), needed);
}

TEST_F(Kernels, ThatDoNotBuildCarryTheCompilersLog) {
  if (runs_host_functions()) GTEST_SKIP() << "a host function needs no build";
  const mf::Kernel broken({.name = "broken",
                           .opencl = "__kernel void broken(misspelt x) {}",
                           .cuda = ".version 7.0\n.target sm_50\n.entry broken(.param misspelt) { ret; }",
                           .hip = "extern \"C\" __global__ void broken(misspelt x) {}"});
  EXPECT_FAILS(invalid_argument, device.build(broken), "'broken'", "misspelt");
  EXPECT_FAILS(not_found, stream.launch(mf::Kernel({.name = "absent", .opencl = opencl, .cuda = ptx, .hip = hip}), 1),
               "'absent'");
}

TEST_F(Kernels, LaunchFromCAndLetGoOfTheHostFormsData) {
  int releases = 0;
  const mfy_parameter parameters[] = {
      {MFY_ARGUMENT_VALUE, 4}, {MFY_ARGUMENT_CONST_BUFFER, 0}, {MFY_ARGUMENT_BUFFER, 4}, {MFY_ARGUMENT_VALUE, 4}};
  const auto host = [](const mfy_grid* grid, const mfy_host_argument* given, void*) -> mfy_status {
    const auto words = [&](int index) { return static_cast<Word*>(given[index].data); };
    for (Word i = 0; i < grid->size[0] * grid->size[1] * grid->size[2]; ++i) words(2)[i] = words(1)[i] + *words(3);
    return MFY_OK;
  };
  const mfy_owner owner{[](void* count) { ++*static_cast<int*>(count); }, &releases};
  mfy_kernel_source source{sizeof source, nullptr, opencl, nullptr, ptx, 0,      host,
                           parameters,    4,       owner,  hip,     0,   nullptr};
  mfy_kernel* kernel = nullptr;
  EXPECT_EQ(mfy_kernel_create(&source, &kernel), MFY_ERROR_INVALID_ARGUMENT);
  source.name = "add_amount";
  ASSERT_EQ(mfy_kernel_create(&source, &kernel), MFY_OK);

  const Word count = n;
  mfy_grid grid{1, {n, 0, 99}, {0, 5, 0}};  // the axes beyond its rank mean nothing
  mfy_argument arguments[] = {MFY_VALUE_ARGUMENT(count), MFY_CONST_BUFFER_ARGUMENT(in.c_handle()),
                              MFY_BUFFER_ARGUMENT(out.c_handle()), MFY_VALUE_ARGUMENT(count)};
  const auto launch = [&] { return mfy_launch(stream.c_handle(), kernel, &grid, arguments, 4); };
  const auto launch_with = [&](auto& field, auto wrong) {
    const auto right = std::exchange(field, wrong);
    const mfy_status status = launch();
    field = right;
    return status;
  };
  EXPECT_EQ(launch_with(grid.rank, 0U), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(launch_with(grid.rank, 4U), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(launch_with(arguments[0].kind, 5), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(launch_with(arguments[0].value, nullptr), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(launch_with(arguments[2].buffer.size, gib), MFY_ERROR_OUT_OF_RANGE);
  EXPECT_EQ(mfy_launch(stream.c_handle(), kernel, nullptr, arguments, 4), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(mfy_launch(stream.c_handle(), kernel, &grid, nullptr, 4), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(launch(), MFY_OK);
  EXPECT_EQ(releases, 0);
  mfy_kernel_release(kernel);
  stream.sync();
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(download(stream, out), ramp(n, n));
}

TEST_F(Kernels, FindTheBufferAroundAnAddressThatWasHandedOut) {
  const mf::NativeBuffer whole = stream.native(in);
  const mf::NativeBuffer part = stream.native(in.slice(10, 5));
  const auto start = [](mf::NativeBuffer native) {
    return reinterpret_cast<std::uintptr_t>(native.handle) + native.offset;
  };
  EXPECT_EQ(start(part) - start(whole), 10 * sizeof(Word));
  EXPECT_EQ(stream.native(mf::Buffer<Word>()).handle, nullptr);

  const auto found = device.find_buffer(part.handle);
  ASSERT_EQ(found.has_value(), info.backend != mf::Backend::opencl);
  if (!found) return;
  in = {};
  EXPECT_EQ(download(stream, found->as<Word>()), ramp(n));
}

}  // namespace
