#include <algorithm>
#include <list>
#include <unordered_map>

#include "base/cpu/cpu_copy.hpp"
#include "base/failure.hpp"
#include "cluster/engine.hpp"

namespace mfy {
namespace {

class LoneEngine final : public Engine {
 public:
  LoneEngine() {
    facts.name = "none";
    facts.node_size = 1;
    facts.has_messages = true;
    facts.outlives_team = false;
  }

  bool is_running() override { return true; }
  void close() override {}
  HeapBlock allocate(Size, Size) override { refuse_heap(); }
  void free(HeapBlock) override { refuse_heap(); }
  void maximum(std::span<std::int64_t>) override {}

  Ticket send(const void* source, Size bytes, int, int tag) override {
    sends_.push_back({++last_, tag, Range::of(source, bytes)});
    deliver(tag);
    return last_;
  }
  Ticket receive(void* destination, Size bytes, int, int tag) override {
    receives_.push_back({++last_, tag, Range::of(destination, bytes)});
    deliver(tag);
    return last_;
  }
  Ticket all_reduce(void*, Size, DType, Reduction) override {
    finished_[++last_] = 0;
    return last_;
  }
  bool test(Ticket ticket, Size* received) override {
    const auto entry = finished_.extract(ticket);
    if (entry && received) *received = entry.mapped();
    return !entry.empty();
  }

 private:
  struct Posted {
    Ticket ticket;
    int tag;
    Range bytes;
  };

  [[noreturn]] static void refuse_heap() { fail(Code::unsupported, "a team with no engine has no heap"); }

  void deliver(int tag) {
    const auto sent = std::ranges::find(sends_, tag, &Posted::tag);
    const auto awaited = std::ranges::find(receives_, tag, &Posted::tag);
    if (sent == sends_.end() || awaited == receives_.end()) return;
    const Size bytes = sent->bytes.size();
    if (bytes != 0) cpu_copy(awaited->bytes.data(), sent->bytes.data(), bytes);
    finished_[sent->ticket] = finished_[awaited->ticket] = bytes;
    sends_.erase(sent);
    receives_.erase(awaited);
  }

  Ticket last_ = 0;
  std::list<Posted> sends_;
  std::list<Posted> receives_;
  std::unordered_map<Ticket, Size> finished_;
};

}  // namespace

std::unique_ptr<Engine> lone_engine() { return std::make_unique<LoneEngine>(); }

}  // namespace mfy
