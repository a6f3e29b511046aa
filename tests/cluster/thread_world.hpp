// An engine whose ranks are threads, so that teams are tested under the sanitizers and with faults.
#pragma once

#include <list>
#include <map>
#include <mutex>

#include "ranks.hpp"

class ThreadWorld {
 public:
  struct Options {
    int size = 3;
    bool has_messages = true;
    mfy_backend heap_backend = 0;  // its heap is then memory of the default device
    mfy_backend message_backend = 0;
  };

  explicit ThreadWorld(Options options);

  mfy_engine engine(int rank);
  /// Runs `body(rank)` on a thread for each rank.
  void run(const std::function<void(int)>& body) const;
  /// The same with a team, which is closed afterwards.
  void run_team(const std::function<void(const Rank&)>& body);

  std::atomic<bool> is_running{true};
  std::atomic<int> rank_without_room{-1};
  std::atomic<bool> sends_fail{false};
  std::atomic<int> live_blocks{0};
  std::atomic<int> owners_released{0};
  std::atomic<std::uint64_t> longest_message{0};

 private:
  struct Member {
    ThreadWorld* world;
    int rank;
    std::size_t reductions = 0;
  };
  struct Backing {
    std::optional<MappedPages> pages;
    mf::Buffer<Byte> on_device;
  };
  struct Posted {
    std::uint64_t ticket;
    int from, to, tag;
    void* data;
    std::uint64_t size;
  };

  static Member& member(void* data) { return *static_cast<Member*>(data); }
  mfy_status allocate(int rank, std::uint64_t size, mfy_heap_block* block);
  void free(mfy_heap_block block);
  std::uint64_t post(bool sends, Posted posted);
  std::uint64_t all_reduce(Member& member, void* values, std::uint64_t count, mfy_dtype dtype, mfy_reduction reduction);
  bool test(std::uint64_t ticket, std::uint64_t* received);

  const Options options_;
  std::vector<Member> members_;
  std::mutex mutex_;  // guards all below
  std::uint64_t last_ticket_ = 0;
  std::list<Backing> heap_;
  std::list<Posted> sends_, receives_;
  std::map<std::size_t, std::vector<Posted>> reductions_;
  std::map<std::uint64_t, std::uint64_t> finished_;
};
