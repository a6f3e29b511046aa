// Models as they lie in folders, and files that change under a reader.
#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "folder.hpp"

class ModelFolders : public Files {
 protected:
  static void put_tensor(const fs::path& path, std::string_view name, Byte value) {
    put(path, safetensors_header(object({member(name, "U8", "4", 0, 4)})), Bytes(4, value));
  }
  /// Tensor "t0" lies in the first, and so on.
  static void put_index(const fs::path& folder, const std::vector<std::string>& shards) {
    std::vector<std::string> places;
    places.reserve(shards.size());
    for (const std::string& shard : shards)
      places.push_back("\"t" + std::to_string(places.size()) + "\":\"" + shard + "\"");
    put(folder / "model.safetensors.index.json", "{\"weight_map\":" + object(places) + "}");
  }
  Byte value_of(const mf::TensorFile& file, std::string_view name, const mf::FileOptions& way = {}) const {
    return bytes_of(file.load(stream, name, way)).at(0);
  }
};

TEST_F(ModelFolders, AFileThatIsRewrittenInPlaceIsRefused) {
  put_tensor("a.safetensors", "t0", 1);
  const mf::TensorFile file("a.safetensors");
  std::fstream("a.safetensors").seekp(-1, std::ios::end) << '\2';
  for (const mf::FileOptions& way : ways()) EXPECT_FAILS(io, value_of(file, "t0", way), "'a.safetensors'", "changed");
}

TEST_F(ModelFolders, AStaleIndexLosesToTheSingleFile) {
  put_tensor("old.safetensors", "t0", 1);
  put_index(".", {"old.safetensors"});
  put_tensor("model.safetensors", "t0", 2);
  EXPECT_EQ(value_of(mf::TensorFile("."), "t0"), 2);
  put_tensor("more.safetensors", "t1", 3);
  put_index(".", {"./model.safetensors", "more.safetensors"});
  EXPECT_EQ(value_of(mf::TensorFile("."), "t1"), 3);
}

TEST_F(ModelFolders, AShardMayBeALinkToAnywhereAndAFolderMayNot) {
  fs::create_directories("model/inner");
  fs::create_directory("elsewhere");
  put_tensor("elsewhere/blob", "t0", 1);
  fs::create_symlink("../../elsewhere/blob", "model/inner/shard");
  put_index("model", {"inner/shard"});
  EXPECT_EQ(value_of(mf::TensorFile("model"), "t0"), 1);
  fs::create_directory_symlink("../elsewhere", "model/out");
  put_index("model", {"out/blob"});
  EXPECT_FAILS(bad_format, mf::TensorFile("model"), "'out/blob'", "outside");
}

TEST_F(ModelFolders, AFileIsOneShardHoweverItIsSpelled) {
  put("s",
      safetensors_header(
          object({member("t0", "U8", "1", 0, 1), member("t1", "U8", "1", 1, 2), member("t2", "U8", "1", 2, 3)})),
      Bytes{5, 6, 7});
  fs::create_symlink("s", "link");
  put_index(".", {"s", ".//./s", "link"});
  const mf::TensorFile file(".");
  EXPECT_EQ(file.shard_count(), 1U);
  EXPECT_EQ(value_of(file, "t2"), 7);
}

TEST_F(ModelFolders, MoreShardsThanDescriptorsAreReopenedAndRefusedIfReplaced) {
  std::vector<std::string> shards;
  for (Byte number = 0; number < 200; ++number) {
    put_tensor(shards.emplace_back("s" + std::to_string(number)), "t" + std::to_string(number), number);
  }
  put_index(".", shards);
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit lower{100, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &lower), 0);
  const std::shared_ptr<void> restore(nullptr, [&](void*) { setrlimit(RLIMIT_NOFILE, &before); });
  const mf::TensorFile file(".");
  EXPECT_EQ(file.load_all(stream).size(), 200U);
  for (const mf::FileOptions& way : ways()) EXPECT_EQ(value_of(file, "t99", way), 99);
  put_tensor("new", "t99", 1);
  fs::rename("new", "s99");
  EXPECT_FAILS(io, value_of(file, "t99"), "s99", "replaced");
}

TEST_F(ModelFolders, AFileUnderALeaseOpensOnceThatIsGivenUp) {
  put_tensor("a.safetensors", "t0", 1);
  const int leased = open("a.safetensors", O_RDWR | O_CLOEXEC);
  fcntl(leased, F_SETSIG, SIGURG);  // which is ignored
  if (fcntl(leased, F_SETLEASE, F_WRLCK) != 0) GTEST_SKIP() << "the file system has no leases";
  const std::jthread server([=] {
    while (fcntl(leased, F_GETLEASE) == F_WRLCK) std::this_thread::yield();
    close(leased);
  });
  EXPECT_EQ(value_of(mf::TensorFile("a.safetensors"), "t0"), 1);
}

TEST_F(ModelFolders, TheIndexDecidesBetweenShardsThatHoldOneName) {
  put("base", safetensors_header(object({member("t0", "U8", "1", 0, 1), member("t1", "U8", "1", 1, 2)})), Bytes{5, 6});
  for (const char* overlay : {"a", "patch"}) {
    put_tensor(overlay, "t1", 9);
    put_index(".", {"base", overlay});
    const mf::TensorFile file(".");
    EXPECT_EQ(std::tuple(value_of(file, "t0"), value_of(file, "t1"), file.size_bytes()), std::tuple(5, 9, 5U));
  }
}

TEST_F(ModelFolders, AVariantIsTakenIfItIsAskedForOrAlone) {
  put_tensor("unet.fp16-00001-of-00002.safetensors", "t0", 2);
  put_tensor("unet.fp16-00002-of-00002.safetensors", "t1", 2);
  put_index(".", {"unet.fp16-00001-of-00002.safetensors", "unet.fp16-00002-of-00002.safetensors"});
  fs::rename("model.safetensors.index.json", "unet.safetensors.index.fp16.json");
  EXPECT_EQ(value_of(mf::TensorFile("."), "t0"), 2);
  put_tensor("unet.safetensors", "t0", 1);
  put_tensor("unet.ema.safetensors", "t0", 3);
  EXPECT_EQ(value_of(mf::TensorFile("."), "t0"), 1);
  EXPECT_EQ(value_of(mf::TensorFile(".", "fp16"), "t0"), 2);
  EXPECT_EQ(value_of(mf::TensorFile(".", "ema"), "t0"), 3);
  EXPECT_FAILS(not_found, mf::TensorFile(".", "bf16"), "no variant 'bf16'", "'unet.ema.safetensors'");
  EXPECT_FAILS(invalid_argument, mf::TensorFile("unet.safetensors", "fp16"), "folder");
  fs::remove("unet.safetensors.index.fp16.json");
  EXPECT_EQ(value_of(mf::TensorFile("."), "t0"), 1);
  EXPECT_FAILS(not_found, mf::TensorFile(".", "fp16"), "has the shard");
}

TEST_F(ModelFolders, APipelineIsRefusedWithItsParts) {
  put("model_index.json", "{}");
  put("scheduler/config.json", "{}");
  for (const char* part : {"unet/weights.safetensors", "vae/weights.fp16.safetensors"}) put_tensor(part, "t0", 1);
  for (const char* variant : {"", "fp16"})
    EXPECT_FAILS(not_found, mf::TensorFile(".", variant), "pipeline", "parts, 'unet' and 'vae'");
}
