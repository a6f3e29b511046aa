// The trace and the log. Each program runs in a child, since the settings are read once and the summary comes at exit.
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "support/fixtures.hpp"

namespace {

using Json = nlohmann::json;

// A quote, a backslash, a new line, a terminal's escape, UTF-8, and a byte that is not.
const char* const awkward_label = "a\"b\\c\n\x1b[31m\xC3\xA9\xFF";

std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream all;
  all << std::ifstream(path).rdbuf();
  return all.str();
}

void in_child(const std::function<void()>& program) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_NO_THROW(program());
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

class Reports : public testing::Test {
 protected:
  Reports() { std::filesystem::create_directories(folder); }
  ~Reports() override { std::filesystem::remove_all(folder); }

  Json trace_of(const std::function<void()>& program) const {
    in_child([&] {
      setenv("MEMFERRY_TRACE", trace.c_str(), 1);
      program();
    });
    return Json::parse(contents_of(trace)).at("traceEvents");
  }

  std::string log_of(const char* level, const std::function<void()>& program) const {
    in_child([&] {
      ASSERT_TRUE(std::freopen((folder / "log").c_str(), "w", stderr));
      setenv("MEMFERRY_LOG", level, 1);
      program();
    });
    return contents_of(folder / "log");
  }

  const std::filesystem::path folder = testing::TempDir() + "memferry-reports-" + std::to_string(getpid());
  const std::filesystem::path trace = folder / "trace.json";
};

testing::AssertionResult has(const std::string& text, std::string_view words) {
  return testing::AssertionResult(text.find(words) != std::string::npos) << "'" << words << "' in:\n" << text;
}

void wasteful_program() {
  const auto device = mf::Device::open("sim");
  const auto stream = device.stream();
  const auto weights = device.allocate<Byte>(mib);
  weights.set_label(awkward_label);
  Bytes data(mib);
  for (int i = 0; i < 5; ++i) stream.copy(data, weights);
  for (int i = 0; i < 100; ++i) stream.copy(Bytes(8), weights.first(8));
  static_cast<void>(device.import_host(data, {.sharing = mf::Sharing::prefer}));
}

}  // namespace

TEST_F(Reports, TheTraceHasEachCopyOnItsStreamsTrackWithTheRouteThatItReported) {
  const Json events = trace_of([&] {
    const auto device = mf::Device::open();
    const std::array streams{device.stream(), device.stream()};
    const auto buffer = device.allocate<Byte>(3 * mib);
    const auto pinned = device.allocate<Byte>(100, mf::Memory::pinned);
    buffer.set_label(awkward_label);
    const mf::Transfer moved = streams[0].copy(Bytes(3 * mib), buffer);
    std::ofstream(folder / "told") << moved.route << ": " << moved.reason;
    streams[1].wait(streams[0].record());
    streams[1].copy(buffer.first(100), pinned);
    streams[1].copy(Bytes(10), mf::Tensor(buffer, mf::Layout::strided(mf::dtype::uint8, {10}, {2})));
    streams[1].copy_pieces(Bytes(10), buffer, std::vector<mf::Piece>{{0, 0, 2}, {4, 8, 3}});
    mf::write_file(streams[1], folder / "data", {buffer.first(7)});
    mf::read_file(streams[1], folder / "data", {{1, buffer.first(6)}});
    streams[1].sync();
  });
  std::map<std::uint64_t, std::string> tracks;
  std::map<std::string, Json> spans;
  std::vector<std::uint64_t> live;
  for (const Json& event : events) {
    const std::string name = event.at("name");
    if (name == "thread_name") tracks[event.at("tid")] = event.at("args").at("name");
    if (event.at("ph") == "X") spans[tracks.at(event.at("tid")).substr(0, 9) + name] = event.at("args");
    if (event.at("ph") == "C" && name.ends_with("device memory")) live.push_back(event.at("args").at("live"));
  }
  const Json& upload = spans.at("stream 1 upload");
  EXPECT_EQ(upload.at("route").get<std::string>() + ": " + upload.at("reason").get<std::string>(),
            contents_of(folder / "told"));
  EXPECT_EQ(upload.at("destination").get<std::string>(), "a\"b\\c\n\x1b[31m\xC3\xA9\xEF\xBF\xBD");
  const std::map<std::string, std::size_t> sizes{{"1 upload", 3 * mib},   {"2 copy", 100},     {"2 strided upload", 10},
                                                 {"2 batched upload", 5}, {"2 file write", 7}, {"2 file read", 6}};
  for (const auto& [name, bytes] : sizes)
    EXPECT_EQ(spans.at("stream " + name).at("bytes").get<std::size_t>(), bytes) << name;
  EXPECT_TRUE(spans.contains("stream 2 sync"));
  ASSERT_FALSE(live.empty());
  EXPECT_GE(std::ranges::max(live), 3 * mib);
  EXPECT_EQ(live.back(), 0U);
}

TEST_F(Reports, TheTraceHasEachRequestFromItsStartToItsEnd) {
  const Json events = trace_of([] {
    const auto device = mf::Device::open("sim");
    const auto stream = device.stream();
    const Bytes data(mib);
    mf::sim::Hold hold(stream);
    stream.fill(device.allocate<Byte>(1), 0);
    const mf::Request kept = stream.start_copy(data, device.allocate<Byte>(mib));
    const mf::Request cancelled = stream.start_copy(data, device.allocate<Byte>(mib));
    cancelled.cancel();
    EXPECT_FAILS(cancelled, cancelled.wait());
    usleep(20'000);
    hold.release();
    kept.wait();
  });
  std::map<std::uint64_t, std::string> tracks;
  std::vector<Json> spans;
  for (const Json& event : events) {
    if (event.at("name") == "thread_name") tracks[event.at("tid")] = event.at("args").at("name");
    if (event.at("ph") == "X" && tracks.at(event.at("tid")).starts_with("requests of sim")) spans.push_back(event);
  }
  ASSERT_EQ(spans.size(), 2U);
  EXPECT_NE(spans[0].at("tid"), spans[1].at("tid"));  // since they overlap
  EXPECT_TRUE(has(spans[0].at("args").at("error"), "cancelled"));
  EXPECT_EQ(spans[1].at("args").at("route"), "staged");
  EXPECT_GE(spans[1].at("dur").get<double>(), 20'000);
}

TEST_F(Reports, TheTraceHasATrackForEachWorker) {
  const bool has_workers = sysconf(_SC_NPROCESSORS_ONLN) > 1;
  const Json events = trace_of([&] {
    const auto device = mf::Device::open("host");
    const auto stream = device.stream();
    const auto buffer = device.allocate<Byte>(16 * mib);
    // A worker that wakes too late takes no part, so go on until each kind has.
    for (int i = 0; i < 2000 && !(has(contents_of(trace), "memferry-stream") &&
                                  (!has_workers || has(contents_of(trace), "memferry-copy")));
         ++i) {
      stream.fill(buffer, 1);
      while (!stream.sync_for(std::chrono::seconds(1))) {
      }
    }
  });
  EXPECT_TRUE(has(events.dump(), "memferry-stream"));
  EXPECT_TRUE(!has_workers || has(events.dump(), "memferry-copy"));
}

TEST_F(Reports, TheTraceGoesToTheDiskAsItGrowsAndSurvivesACrash) {
  const Json events = trace_of([] {
    const auto device = mf::Device::open("host");
    const auto stream = device.stream();
    const auto buffer = device.allocate<int>(1);
    for (int i = 0; i < 5000; ++i) stream.fill(buffer, i);
    _exit(0);
  });
  EXPECT_GT(events.size(), 4000U);
}

TEST_F(Reports, ASecondProcessWritesATraceOfItsOwn) {
  const Json events = trace_of([] {
    const auto device = mf::Device::open("host");
    device.stream().sync();
    in_child(wasteful_program);
  });
  EXPECT_FALSE(has(events.dump(), "upload"));
  std::filesystem::remove(trace);
  const std::filesystem::path other = *std::filesystem::directory_iterator(folder);
  EXPECT_TRUE(has(Json::parse(contents_of(other)).dump(), "upload"));
}

TEST_F(Reports, ATraceThatCannotBeWrittenFailsTheOpen) {
  in_child([&] {
    setenv("MEMFERRY_TRACE", (folder / "missing" / "trace.json").c_str(), 1);
    EXPECT_FAILS(io, mf::Device::open("host"), "MEMFERRY_TRACE", "missing/trace.json", "No such file");
  });
}

TEST_F(Reports, TheLogHasEachDecisionAndPointsAtWaste) {
  const std::string log = log_of("1", wasteful_program);
  EXPECT_TRUE(has(log,
                  "memferry: stream 1 of sim:0: the upload from host memory to 'a\"b\\\\c\\n\\x1b[31m\xC3\xA9\\xff': "
                  "1048576 bytes (1 MiB), staged: the host memory is pageable\n"));
  EXPECT_TRUE(has(log, "  staged: 106 copies, 6292256 bytes"));
  EXPECT_TRUE(has(log, "the same pageable range, 1048576 bytes (1 MiB) at 0x"));
  EXPECT_TRUE(has(log, "was uploaded 6 times"));
  EXPECT_TRUE(has(log, "100 tiny copies, of 8 bytes on average"));
  EXPECT_TRUE(has(log, "1 import fell back to a twin"));
  EXPECT_TRUE(has(log, "because the device cannot work on host memory in place"));
}

TEST_F(Reports, TheLogCanBeOnlyASummaryOrOff) {
  const std::string summary = log_of("summary", wasteful_program);
  EXPECT_TRUE(summary.starts_with("memferry: summary by route"));
  EXPECT_EQ(log_of("0", wasteful_program), "");
}

TEST_F(Reports, TheLogFindsNoFaultWithAThriftyProgram) {
  const std::string log = log_of("summary", [] {
    const auto device = mf::Device::open("sim");
    const auto stream = device.stream();
    const auto buffer = device.allocate<Byte>(mib);
    Bytes data(mib);
    const auto pin = device.pin(data);
    for (int i = 0; i < 20; ++i) {
      stream.copy(data, buffer);
      stream.copy(pin.first(8), buffer.first(8));
      stream.copy(pin, buffer);
    }
    static_cast<void>(device.import_host(data, {.sharing = mf::Sharing::never}));
  });
  for (const char* hint : {"pageable", "tiny", "twin"}) EXPECT_FALSE(has(log, hint));
  EXPECT_TRUE(has(log, "  driver: "));
}
