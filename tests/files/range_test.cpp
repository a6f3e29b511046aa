#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <random>

#include "folder.hpp"

using Ranges = Files;

TEST_F(Ranges, FillTheirBuffersAndNothingAroundThem) {
  const Bytes data = random_bytes(5 * mib + 77);
  put("data", "", data);
  // Small neighbours, one read twice, an empty one at the very end, and sizes around a block and a staging step.
  const std::vector<std::pair<std::size_t, std::size_t>> wanted{
      {4097, 3 * mib + 1}, {1, 1},        {3, 100},         {3, 100},         {200, 4096},
      {8192, 65536},       {5 * mib, 77}, {data.size(), 0}, {mib - 1, 16385}, {0, 256 * kib}};
  for (const mf::FileOptions& way : ways()) {
    for (const mf::Memory memory : memories()) {
      if (way.route == mf::Route::staged && memory == mf::Memory::pinned) continue;
      Bytes expected(4 * mib, 0xEE);
      const auto buffer = device.allocate<Byte>(expected.size(), memory);
      stream.fill(buffer, 0xEE);
      std::vector<mf::FileRange> ranges;
      std::size_t at = 0;
      std::size_t total = 0;
      for (const auto& [offset, size] : wanted) {
        ranges.emplace_back(offset, buffer.slice(at, size));
        std::memcpy(&expected[at], data.data() + offset, size);
        at += size + ranges.size() % 2 * 3;
        total += size;
      }
      EXPECT_EQ(mf::read_file(stream, "data", ranges, way).bytes, total);
      EXPECT_TRUE(same_bytes(download(stream, buffer), expected));
    }
  }
}

TEST_F(Ranges, FillAWholeLargeBuffer) {
  const Bytes data = random_bytes(9 * mib + 5);
  put("data", "", data);
  for (const mf::FileOptions& way : ways()) {
    const auto buffer = device.allocate<Byte>(data.size(), way.memory);
    stream.fill(buffer, 0);
    mf::read_file(stream, "data", {{0, buffer}}, way);
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
  }
}

TEST_F(Ranges, GoStraightIntoMemoryThatTheCpuReaches) {
  put("data", "", random_bytes(4 * mib));
  const auto route_into = [&](mf::Memory memory, mf::Route forced = mf::Route::none) {
    return mf::read_file(stream, "data", {{0, device.allocate<Byte>(4 * mib, memory)}}, {.route = forced}).route;
  };
  EXPECT_EQ(route_into(mf::Memory::pinned), mf::Route::direct);
  EXPECT_EQ(device.stats().staging_bytes, 0U);
  EXPECT_EQ(device.stats().route(mf::Route::direct).bytes, 4 * mib);
  const bool is_shared = info.direct_access || (info.backend == mf::Backend::opencl && info.offers_shared);
  EXPECT_EQ(route_into(mf::Memory::device), is_shared ? mf::Route::direct : mf::Route::staged);
  EXPECT_EQ(route_into(mf::Memory::device, mf::Route::staged), mf::Route::staged);
  EXPECT_FAILS(unsupported, route_into(mf::Memory::device, mf::Route::packed), "direct and staged");
  if (info.direct_access) return;
  EXPECT_FAILS(unsupported, route_into(mf::Memory::device, mf::Route::direct), "not reach");
}

TEST_F(Ranges, KeepStreamOrder) {
  const Bytes data = random_bytes(mib);
  put("data", "", data);
  for (const mf::Memory memory : memories()) {
    const auto buffer = device.allocate<Byte>(mib, memory);
    const auto earlier = device.allocate<Byte>(mib);
    stream.fill(buffer, 7);
    stream.copy(buffer, earlier);
    mf::read_file(stream, "data", {{0, buffer}});
    EXPECT_TRUE(all_bytes_are(download(stream, earlier), 7));
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
    stream.fill(buffer, 9);
    mf::write_file(stream, "back", {buffer});
    EXPECT_TRUE(all_bytes_are(contents("back"), 9));
  }
}

TEST_F(Ranges, PassThroughLittleStagingOrNone) {
  const Bytes data = random_bytes(mib + 3);
  put("data", "", data);
  for (const std::size_t cap : {std::size_t{0}, 8 * kib, 100 * kib}) {
    device.set_limits({.staging_bytes = cap});
    const auto buffer = device.allocate<Byte>(data.size());
    stream.fill(buffer, 0);
    mf::read_file(stream, "data", {{0, buffer}}, {.route = mf::Route::staged});
    mf::write_file(stream, "back", {buffer}, {.route = mf::Route::staged});
    EXPECT_LE(device.stats().staging_bytes, cap);
    EXPECT_TRUE(same_bytes(contents("back"), data));
    stream.sync();
  }
}

TEST_F(Ranges, ReachImportsAndOtherDevices) {
  const Bytes data = random_bytes(64 * kib);
  put("data", "", data);
  const MappedPages home(data.size());
  const mf::Device other = mf::Device::open("sim:1");
  const std::array buffers{device.import_host(home.span(), {.sharing = mf::Sharing::prefer}),
                           other.allocate<Byte>(data.size()), other.allocate<Byte>(data.size(), mf::Memory::pinned)};
  mf::read_file(stream, "data", {{0, buffers[0]}, {0, buffers[1]}, {0, buffers[2]}});
  for (const auto& buffer : buffers) {
    EXPECT_TRUE(same_bytes(download(stream, buffer), data));
    mf::write_file(stream, "back", {buffer});
    EXPECT_TRUE(same_bytes(contents("back"), data));
  }
}

TEST_F(Ranges, AreAllCheckedBeforeAByteIsWritten) {
  put("data", "", random_bytes(100));
  const auto buffer = device.allocate<Byte>(60);
  stream.fill(buffer, 1);
  const auto read = [&](const fs::path& path, const mf::FileRange& second) {
    mf::read_file(stream, path, {{0, buffer.first(10)}, second});
  };
  EXPECT_FAILS(out_of_range, read("data", {51, buffer.last(50)}), "'data'", "offset 51", "100 bytes");
  EXPECT_FAILS(out_of_range, read("data", {SIZE_MAX - 5, buffer.last(50)}));
  EXPECT_FAILS(overlap, read("data", {50, buffer.slice(9, 5)}));
  EXPECT_FAILS(not_found, read("missing", {0, buffer.last(1)}), "'missing'", "No such file");
  EXPECT_FAILS(io, read(".", {0, buffer.last(1)}), "Is a directory");
  EXPECT_FAILS(invalid_argument, read(std::string("data\0x", 6), {0, buffer.last(1)}), "zero byte");
  ASSERT_EQ(mkfifo("pipe", S_IRWXU), 0);
  EXPECT_FAILS(io, read("pipe", {0, buffer.last(1)}), "'pipe'", "by position");
  const auto mapped = device.allocate<Byte>(1);
  const auto view = stream.map(mapped);
  EXPECT_FAILS(busy, read("data", {0, mapped}));
  EXPECT_FAILS(busy, mf::write_file(stream, "data", {mapped}));
  Bytes own(10);
  EXPECT_FAILS(overlap, mf::read_file(stream, "data", {{0, device.borrow(own)}, {0, device.borrow(own).last(1)}}));
  EXPECT_TRUE(all_bytes_are(download(stream, buffer), 1));
}

TEST_F(Ranges, ReportProgressToCodeThatMayUseTheStreamOrCancel) {
  put("data", "");
  fs::resize_file("data", 40 * mib);
  const auto buffer = device.allocate<Byte>(40 * mib);
  std::vector<std::size_t> reports;
  const auto note = [&](std::size_t done, std::size_t total) {
    EXPECT_EQ(total, 40 * mib);
    reports.push_back(done);
    const auto other = device.allocate<Byte>(4);
    stream.copy(Bytes(4, 1), other);
    EXPECT_TRUE(all_bytes_are(download(stream, other), 1));
    return true;
  };
  mf::read_file(stream, "data", {{0, buffer}}, {.progress = note});
  EXPECT_EQ(reports, (std::vector{std::size_t{0}, 32 * mib, 40 * mib}));

  const auto stop = [](std::size_t done, std::size_t) { return done == 0; };
  EXPECT_FAILS(cancelled, mf::read_file(stream, "data", {{0, buffer}}, {.progress = stop}), "'data'", "33554432 of");
  const auto raise = [](std::size_t, std::size_t) -> bool { throw std::domain_error("own"); };
  EXPECT_THROW(mf::read_file(stream, "data", {{0, buffer}}, {.progress = raise}), std::domain_error);
  stream.fill(buffer.first(100), 5);
  EXPECT_TRUE(all_bytes_are(download(stream, buffer.first(100)), 5));
}

TEST_F(Ranges, OfAFileThatIsCutMeanwhileGiveAnError) {
  for (mf::FileOptions way : ways()) {
    put("data", "", random_bytes(4 * mib));
    way.progress = [](std::size_t, std::size_t) { return truncate("data", 3 * mib + 1) == 0; };
    const auto buffer = device.allocate<Byte>(4 * mib, way.memory);
    EXPECT_FAILS(io, mf::read_file(stream, "data", {{0, buffer}}, way), "'data'", "cut short");
    stream.fill(buffer, 0);
    stream.sync();
  }
}

TEST_F(Ranges, AreWrittenOneAfterAnother) {
  const Bytes data = random_bytes(5 * mib + 13);
  for (const mf::FileOptions& way : ways()) {
    const auto buffer = device.allocate<Byte>(data.size(), way.memory);
    stream.copy(data, buffer);
    const std::vector<mf::FilePart> parts{buffer.first(8).as<double>(), buffer.slice(8, 0), buffer.slice(8, 1),
                                          buffer.slice(9, 5 * mib), buffer.last(4)};
    EXPECT_EQ(mf::write_file(stream, "data", parts, way).bytes, data.size());
    EXPECT_TRUE(same_bytes(contents("data"), data));
    EXPECT_EQ(mf::write_file(stream, "data", {}, way).route, mf::Route::none);
    EXPECT_EQ(fs::file_size("data"), 0U);
  }
}

TEST_F(Ranges, MayBeManyThousands) {
  const Bytes data = random_bytes(5000);
  const auto buffer = device.allocate<Byte>(data.size());
  std::vector<mf::FileRange> ranges;
  std::vector<mf::FilePart> parts;
  for (std::size_t i = 0; i < data.size(); ++i) {
    ranges.emplace_back(i, buffer.slice(i, 1));
    parts.emplace_back(buffer.slice(i, 1));
  }
  put("data", "", data);
  mf::read_file(stream, "data", ranges);
  mf::write_file(stream, "copy", parts);
  EXPECT_TRUE(same_bytes(contents("copy"), data));
}

TEST_F(Ranges, StayOutOfThePageCacheWithDirectIo) {
  constexpr std::size_t pages = 256;
  put("data", "");
  const int file = open("data", O_RDONLY | O_DIRECT);
  struct statfs system{};
  ASSERT_EQ(statfs(".", &system), 0);
  if (file < 0 || close(file) != 0 || (system.f_type != EXT4_SUPER_MAGIC && system.f_type != XFS_SUPER_MAGIC)) {
    GTEST_SKIP() << "this file system is not known to honour O_DIRECT";
  }
  const auto cached_pages = [&] {
    const int own = open("data", O_RDONLY);
    void* const mapped = mmap(nullptr, pages * page, PROT_READ, MAP_SHARED, own, 0);
    Bytes resident(pages);
    EXPECT_EQ(mincore(mapped, pages * page, resident.data()), 0);
    munmap(mapped, pages * page);
    close(own);
    return static_cast<std::size_t>(std::ranges::count(resident, 1));
  };
  const auto buffer = device.allocate<Byte>(pages * page);
  stream.fill(buffer, 3);
  mf::write_file(stream, "data", {buffer}, {.direct_io = true});
  mf::read_file(stream, "data", {{1, buffer.drop_front(1)}}, {.direct_io = true});
  EXPECT_EQ(cached_pages(), 0U);
  mf::read_file(stream, "data", {{0, buffer}});
  EXPECT_GT(cached_pages(), 0U);
}

TEST_F(Ranges, AsTheDocumentationShows) {
  const Bytes data = random_bytes(8 * kib);
  put("mesh.bin", "", data);
  const auto points = device.allocate<float>(300);
  const auto cells = device.allocate<std::int32_t>(1024);

  mf::read_file(stream, "mesh.bin", {{64, points}, {4096, cells}});  // an offset in the file, and the Buffer to fill
  mf::write_file(stream, "copy.bin", {points, cells});               // one after another

  const Bytes copy = contents("copy.bin");
  EXPECT_TRUE(same_bytes(std::span(copy).first(1200), std::span(data).subspan(64, 1200)));
  EXPECT_TRUE(same_bytes(std::span(copy).subspan(1200), std::span(data).subspan(4096)));
}

TEST_F(Ranges, AtOddOffsetsOfAHugeFileNeedOnlyTheStagingCap) {
  constexpr std::size_t count = 300;
  constexpr std::size_t size = 4 * gib + 1;
  device.set_limits({.staging_bytes = 64 * mib});
  put("data", "");
  fs::resize_file("data", size);  // a hole, but for the ranges
  const int file = open("data", O_WRONLY);
  std::mt19937_64 random(1);
  std::vector<mf::FileRange> ranges;
  for (std::size_t i = 1; i <= count; ++i) {
    const Bytes data = random_bytes(random() % mib + 1, i);
    const std::size_t offset = ((size - 1) * i / count - data.size()) | 1;
    ASSERT_EQ(pwrite(file, data.data(), data.size(), static_cast<off_t>(offset)), data.size());
    ranges.emplace_back(offset, device.allocate<Byte>(data.size()));
  }
  close(file);

  for (const mf::Route route : {mf::Route::none, mf::Route::staged}) {
    for (const mf::FileRange& range : ranges) stream.fill(range.buffer, std::byte{0});
    EXPECT_GT(mf::read_file(stream, "data", ranges, {.route = route}).bytes, 128 * mib);
    for (std::size_t i = 0; i < count; ++i) {
      const auto buffer = ranges[i].buffer.as<Byte>();
      ASSERT_TRUE(same_bytes(download(stream, buffer), random_bytes(buffer.size(), i + 1))) << i;
    }
  }
  EXPECT_LE(device.stats().pinned.peak_reserved, 64 * mib);

  const auto cut = [](std::size_t done, std::size_t) { return done == 0 || truncate("data", 2 * gib) == 0; };
  EXPECT_FAILS(out_of_range, mf::read_file(stream, "data", {{size, ranges[0].buffer}}), "past the end");
  EXPECT_FAILS(io, mf::read_file(stream, "data", ranges, {.progress = cut}), "cut short");
}

class FileStaging : public OnSim, InFolder {};

TEST_F(FileStaging, ReadsOnWhileEarlierSpansAreInFlight) {
  const Bytes data = random_bytes(16 * mib);
  put("data", "", data);
  const auto buffer = device.allocate<Byte>(data.size());
  mf::sim::Hold hold(stream);
  mf::read_file(stream, "data", {{0, buffer}});
  EXPECT_EQ(counts().commands_queued, 18U);  // 256 KiB twice, 512 KiB, and then 1 MiB each
  EXPECT_EQ(counts().commands_run, 0U);
  hold.release();
  EXPECT_TRUE(same_bytes(download(stream, buffer), data));
}

TEST_F(FileStaging, UploadsVeryManySmallTensorsInFewCopies) {
  std::vector<std::string> members(2000);
  for (std::size_t i = 0; i < members.size(); ++i) members[i] = member(std::to_string(i), "U8", "", i, i + 1);
  put("model", safetensors_header(object(members)), random_bytes(members.size()));
  EXPECT_EQ(mf::load(stream, "model").size(), members.size());
  EXPECT_LE(counts().commands_queued, 4U);
}

TEST_F(FileStaging, KeepsTheOldFileIfTheDeviceFails) {
  put("data", "old");
  const auto buffer = device.allocate<Byte>(mib);
  stream.fill(buffer, 1);
  stream.sync();
  mf::sim::inject(device, mf::sim::Fault::execution, {.skip = 3});
  EXPECT_FAILS(driver, mf::write_file(stream, "data", {buffer}));
  EXPECT_EQ(contents("data"), (Bytes{'o', 'l', 'd'}));
}
