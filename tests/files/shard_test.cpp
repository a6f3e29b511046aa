// Saves with shards.
#include <sys/resource.h>

#include <thread>

#include "model_of.hpp"

using ShardedSaves = Models;
using Names = std::vector<std::string>;

TEST_F(ShardedSaves, AreNamedAsTransformersDoesAndReplaceEachOther) {
  put("config.json", "{}");
  put("model.fp16-00001-of-00002.safetensors", "another model's");
  const Names others = listing();
  const auto save = [&](std::size_t count, unsigned version, Names expected) {
    const Contents model = model_of(count, 100, version);
    mf::save_safetensors(stream, ".", upload(model), {{"format", "pt"}}, {.max_shard_bytes = 250});
    EXPECT_TRUE(loaded(".") == model && loaded("model.safetensors") == model);
    EXPECT_EQ(mf::TensorFile(".").metadata().at("format"), "pt");
    expected.insert(expected.end(), others.begin(), others.end());
    std::ranges::sort(expected);
    EXPECT_EQ(listing(), expected);
  };
  const Names two{"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                  "model.safetensors.index.json"};
  save(2, 1, {"model.safetensors"});
  save(4, 2, two);
  save(3, 3, two);
  save(0, 4, {"model.safetensors"});
}

TEST_F(ShardedSaves, MakeTheirFolderAndKeepTheOldModelsPermissions) {
  const mf::Tensors tensors = upload(model_of(3, 100));
  mf::save_safetensors(stream, "a/b/unet.safetensors", tensors, {}, {.max_shard_bytes = 1000});
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions("a/b/unet.safetensors", mode);
  mf::save_safetensors(stream, "a/b/unet.safetensors", tensors, {}, {.max_shard_bytes = 1});
  EXPECT_EQ(mf::TensorFile("a/b").entry("t2").path, "a/b/unet-00003-of-00003.safetensors");
  for (const auto& file : fs::directory_iterator("a/b")) EXPECT_EQ(file.status().permissions(), mode);
}

TEST_F(ShardedSaves, ThatFailLeaveNothing) {
  const mf::Tensors tensors = upload(model_of(3, 100));
  const auto stop = [](std::size_t done, std::size_t total) { return done < total; };
  EXPECT_FAILS(cancelled, mf::save_safetensors(stream, "a/b", tensors, {}, {.progress = stop, .max_shard_bytes = 1}));
  EXPECT_FAILS(invalid_argument, mf::save_npy(stream, "a", tensors.at("t0"), {.max_shard_bytes = 1}),
               "max_shard_bytes");
  EXPECT_FAILS(invalid_argument, mf::save_safetensors(stream, "a", tensors, {}, {.offset = 0}), "offset");
  EXPECT_TRUE(listing().empty());
  mf::save_safetensors(stream, "model.safetensors", {{"t0", tensors.at("t0")}});
  mf::save_safetensors(stream, "more", {{"t1", tensors.at("t1")}});
  put("model.safetensors.index.json", R"({"weight_map": {"t0": "model.safetensors", "t1": "more"}})");
  EXPECT_FAILS(io, mf::save_safetensors(stream, ".", tensors, {}, {.max_shard_bytes = 1}), "as a shard");
  EXPECT_EQ(loaded(".").size(), 2U);
}

TEST_F(ShardedSaves, MayHaveMoreShardsThanThereAreDescriptors) {
  const Contents model = model_of(150, 10);
  const mf::Tensors tensors = upload(model);
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit lower{100, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &lower), 0);
  const std::shared_ptr<void> restore(nullptr, [&](void*) { setrlimit(RLIMIT_NOFILE, &before); });
  const mf::FileOptions options{.durable = false, .max_shard_bytes = 1, .snapshot_bytes = 200};
  mf::save_safetensors(stream, "a", tensors, {}, options);
  mf::start_save_safetensors(stream, "b", tensors, {}, options).wait();
  EXPECT_TRUE(loaded("a") == model && loaded("b") == model);
}

TEST_F(ShardedSaves, NeverShowAReaderAMixture) {
  const std::array models{model_of(6, 10, 0), model_of(6, 10, 1)};
  const std::array tensors{upload(models[0]), upload(models[1])};
  const mf::FileOptions options{.durable = false, .max_shard_bytes = 1};
  mf::save_safetensors(stream, ".", tensors[0], {}, options);
  std::atomic<int> saves = 0;
  const std::jthread saver([&, own = device.stream()] {
    for (; saves < 40; ++saves) mf::save_safetensors(own, ".", tensors[saves % 2 == 0 ? 1 : 0], {}, options);
  });
  while (saves < 40) {
    try {
      const Contents found = loaded(".");
      EXPECT_TRUE(found == models[0] || found == models[1]);
    } catch (const mf::Error& error) {  // these saves come faster than a reader can start again
      EXPECT_EQ(error.system_error().value(), ESTALE) << error.what();
    }
  }
}
