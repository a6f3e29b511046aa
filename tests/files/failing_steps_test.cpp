// A sharded save that is killed, or fails, at each of its steps. These run with preload/failing_steps.c.
#include <dlfcn.h>
#include <sys/wait.h>

#include "model_of.hpp"

/// The shards of the old model, and those of the new.
class FailingSteps : public Models, public testing::WithParamInterface<std::pair<std::size_t, std::size_t>> {
 protected:
  static void save(const Contents& model) {
    const mf::Device host = mf::Device::open("host");
    mf::Tensors tensors;
    for (const auto& [name, bytes] : model) {
      tensors.emplace(name, mf::Tensor(host.borrow(bytes), mf::Layout::dense(mf::dtype::uint8, {bytes.size()})));
    }
    mf::save_safetensors(host.stream(), "model", tensors, {}, {.max_shard_bytes = 1});
  }
  void begin_with_the_old_model() const {
    fs::remove_all("model");
    save(old_model);
  }
  static std::size_t files_in_folder() {
    return static_cast<std::size_t>(std::distance(fs::directory_iterator("model"), fs::directory_iterator()));
  }

  int (*const spoil_step)(int, int) = reinterpret_cast<int (*)(int, int)>(dlsym(RTLD_DEFAULT, "spoil_step"));
  const Contents old_model = model_of(GetParam().first, 50, 1);
  const Contents new_model = model_of(GetParam().second, 50, 2);
};

TEST_P(FailingSteps, AKillLeavesTheOldModelOrTheNew) {
  std::array<int, 2> outcomes{};
  for (int step = 0, status = 1; status != 0; ++step) {
    begin_with_the_old_model();
    const pid_t child = fork();
    if (child == 0) {
      spoil_step(step, 1);
      save(new_model);
      _exit(0);
    }
    waitpid(child, &status, 0);
    ASSERT_TRUE(status == 0 || WTERMSIG(status) == SIGKILL);
    const Contents found = loaded("model");
    ASSERT_TRUE(found == new_model || (found == old_model && outcomes[1] == 0)) << "at step " << step;
    ++outcomes[found == new_model ? 1 : 0];

    mf::write_file(stream, "elsewhere", {});  // one folder is not searched for leftovers twice in quick succession
    save(new_model);
    EXPECT_EQ(files_in_folder(), new_model.size() == 1 ? 1 : new_model.size() + 1) << "after step " << step;
  }
  EXPECT_TRUE(outcomes[0] > 4 && outcomes[1] > 1);
}

TEST_P(FailingSteps, ASaveFailsAndLeavesTheOldModelOrSucceeds) {
  int failures = 0;
  for (int step = 0, has_come = 1; has_come != 0; ++step) {
    begin_with_the_old_model();
    const std::size_t files = files_in_folder();
    spoil_step(step, 0);
    bool has_failed = false;
    try {
      save(new_model);
    } catch (const mf::Error& error) {
      has_failed = error.code() == mf::ErrorCode::io;
    }
    has_come = spoil_step(-1, 0);
    ASSERT_TRUE(loaded("model") == (has_failed ? old_model : new_model)) << "at step " << step;
    EXPECT_TRUE(!has_failed || files_in_folder() == files) << "at step " << step;
    failures += has_failed ? 1 : 0;
  }
  EXPECT_GT(failures, 3);
}

INSTANTIATE_TEST_SUITE_P(FailingSteps, FailingSteps,
                         testing::ValuesIn(std::vector<FailingSteps::ParamType>{
                             {3, 3}, {3, 2}, {1, 3}, {3, 1}, {1, 1}}));
