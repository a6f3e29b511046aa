// These run with preload/object_store.c.
#include "folder.hpp"

class ObjectStores : public Files {
 protected:
  const Bytes data = random_bytes(1000);
  const mf::Buffer<const Byte> buffer = device.borrow(data);
};

TEST_F(ObjectStores, TakeANewFileAndRefuseToRiskAnOldOne) {
  mf::write_file(stream, "data", {buffer});
  EXPECT_FAILS(io, mf::write_file(stream, "data", {}), "'data'", "cannot rename", "remove that first");
  EXPECT_TRUE(same_bytes(contents("data"), data));
  EXPECT_EQ(listing(), std::vector<std::string>{"data"});
}

TEST_F(ObjectStores, KeepNoPartOfAFileThatFailed) {
  const auto stop = [](std::size_t done, std::size_t total) { return done < total; };
  EXPECT_FAILS(cancelled, mf::write_file(stream, "data", {buffer}, {.progress = stop}));
  EXPECT_TRUE(listing().empty());
}

TEST_F(ObjectStores, TakeANewModelAndRefuseToRiskAnOldOne) {
  const Bytes large = random_bytes(5 * mib);
  const mf::Tensors tensors{{"a", tensor_of(large, mf::dtype::uint8, {large.size()})},
                            {"b", tensor_of(data, mf::dtype::uint8, {data.size()})}};
  const auto stop = [](std::size_t done, std::size_t total) { return done < total; };
  EXPECT_FAILS(cancelled, mf::save_safetensors(stream, "m", tensors, {}, {.progress = stop, .max_shard_bytes = 1}));
  EXPECT_TRUE(listing().empty());
  mf::start_save_safetensors(stream, "m", tensors, {}, {.max_shard_bytes = 1, .snapshot_bytes = mib}).wait();
  EXPECT_FAILS(io, mf::save_safetensors(stream, "m", tensors, {}, {.max_shard_bytes = 1}), "'m'", "cannot rename");
  EXPECT_TRUE(same_bytes(bytes_of(mf::load(stream, "m").at("a")), large));
}
