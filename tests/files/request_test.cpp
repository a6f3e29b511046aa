// Reads and writes of files in the background.
#include "folder.hpp"

using FileRequests = Files;

TEST_F(FileRequests, ReadAndWriteByEveryWay) {
  const Bytes data = random_bytes(5 * mib + 77);
  put("data", "12345678", data);
  for (const mf::FileOptions& way : ways()) {
    const auto buffer = device.allocate<Byte>(data.size(), way.memory);
    stream.fill(buffer, 0);
    const mf::Request read = mf::start_read_file(
        stream, "data", {{8 + 100, buffer.drop_front(100)}, {8, buffer.first(100)}, {0, buffer.first(0)}}, way);
    EXPECT_EQ(read.progress().total, data.size());
    stream.wait(read);
    const mf::Request write = mf::start_write_file(stream, "back", {buffer.first(7), buffer.drop_front(7)}, way);
    EXPECT_EQ(write.wait().bytes, data.size());
    EXPECT_EQ(read.wait().bytes, data.size());
    EXPECT_TRUE(same_bytes(contents("back"), data));
  }
  EXPECT_EQ(listing(), (std::vector<std::string>{"back", "data"}));
}

TEST_F(FileRequests, TheManualsSample) {
  const Bytes x = random_bytes(mib);
  Bytes y(mib);
  put("mesh.bin", "", x);
  const auto d = device.allocate<Byte>(mib);
  const auto points = device.allocate<Byte>(100);
  const auto scratch = device.allocate<Byte>(100);
  const mf::Stream other = device.stream();

  const mf::Request upload = stream.start_copy(x, d);  // a host range, a Buffer or a Tensor
  const mf::Request read = mf::start_read_file(stream, "mesh.bin", {{64, points}});
  stream.fill(scratch, 0);  // later work waits for neither
  other.wait(upload);       // this stream's later work does
  other.copy(d, y);
  mf::wait_all({upload, read});
  EXPECT_TRUE(same_bytes(y, x) && same_bytes(download(stream, points), std::span(x).subspan(64, 100)));
}

TEST_F(FileRequests, AreCheckedInTheCall) {
  put("data", "12345678");
  const auto buffer = device.allocate<Byte>(8);
  EXPECT_FAILS(not_found, mf::start_read_file(stream, "absent", {{0, buffer}}), "absent");
  EXPECT_FAILS(out_of_range, mf::start_read_file(stream, "data", {{1, buffer}}), "data");
  EXPECT_FAILS(overlap, mf::start_read_file(stream, "data", {{0, buffer}, {0, buffer.last(1)}}));
  EXPECT_FAILS(not_found, mf::start_write_file(stream, "absent/file", {buffer}), "absent");
  const mf::FileOptions watched{.progress = [](std::size_t, std::size_t) { return true; }};
  EXPECT_FAILS(invalid_argument, mf::start_read_file(stream, "data", {{0, buffer}}, watched), "progress");
}

TEST_F(FileRequests, AWriteWhoseRequestIsDroppedIsThereAfterSync) {
  const auto buffer = device.allocate<Byte>(3 * mib);
  stream.fill(buffer, 5);
  static_cast<void>(mf::start_write_file(stream, "data", {buffer}));
  static_cast<void>(mf::start_write_file(stream, "empty", {}));
  stream.sync();
  EXPECT_TRUE(same_bytes(contents("data"), Bytes(3 * mib, 5)));
  EXPECT_TRUE(fs::is_empty("empty"));
}

TEST_F(FileRequests, ACancelledWriteLeavesTheOldFileAndAShortReadNamesItsFile) {
  const mf::Stream held = mf::Device::open("sim:1").stream();
  const auto buffer = device.allocate<Byte>(mib);
  stream.fill(buffer, 5);
  stream.sync();
  put("old", "old");
  put("shrinks", "", Bytes(mib));
  mf::sim::Hold hold(held);
  held.fill(held.allocate<Byte>(1), 0);
  const mf::Request write = mf::start_write_file(held, "old", {buffer});
  write.cancel();
  EXPECT_FAILS(cancelled, write.wait(), "old");
  const mf::Request read = mf::start_read_file(held, "shrinks", {{0, buffer}});
  fs::resize_file("shrinks", mib / 2);
  hold.release();
  EXPECT_FAILS(io, read.wait(), "shrinks");
  EXPECT_EQ(contents("old").size(), 3U);
  EXPECT_EQ(listing(), (std::vector<std::string>{"old", "shrinks"}));
  EXPECT_NO_THROW(held.sync());
}

TEST_F(FileRequests, DirectReadsOfUnalignedRangesPassThroughTheRing) {
  const Bytes data = random_bytes(6 * mib);
  put("data", "", data);
  const auto buffer = device.allocate<Byte>(5 * mib + 1);
  const mf::FileOptions way{.direct_io = true, .route = mf::Route::staged};
  for (const bool in_background : {false, true}) {
    stream.fill(buffer, 0);
    const std::vector<mf::FileRange> ranges{{4104, buffer}};
    in_background ? mf::start_read_file(stream, "data", ranges, way).wait()
                  : mf::read_file(stream, "data", ranges, way);
    EXPECT_TRUE(same_bytes(download(stream, buffer), std::span(data).subspan(4104, buffer.size())));
  }
}
