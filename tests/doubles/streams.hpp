// Part of a TEST DOUBLE: the order that CUDA promises between streams, events and the host.
//
// The double does all work at once, so a missing wait would never give a wrong number. Instead,
// vector clocks (as in ThreadSanitizer) tell whether a real GPU could have done two pieces of work
// on the same memory in the other order. No stream waits for the default one by itself.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

class Streams {
 public:
  using Id = std::uintptr_t;  // 0 is the default stream.
  // How many of each stream's pieces of work are certain to be done by some point.
  using Clock = std::map<Id, int>;

  struct Work {
    std::string name;
    const void* memory = nullptr;
    std::size_t bytes = 0;
    bool writes = false;
  };

  // Returns the names of the earlier work that it races with.
  std::vector<std::string> enqueue(Id stream, Work work) {
    Clock& clock = clocks_[stream];
    join(clock, host_);
    std::erase_if(pending_, [&](const Pending& it) { return it.number <= host_[it.stream]; });
    std::vector<std::string> races;
    for (const Pending& earlier : pending_) {
      if (earlier.number > clock[earlier.stream] && conflict(earlier.work, work))
        races.push_back(earlier.work.name);
    }
    pending_.push_back({std::move(work), stream, ++clock[stream]});
    return races;
  }

  // What an event holds that is recorded on the stream now.
  Clock record(Id stream) { return clocks_[stream]; }
  void stream_waits(Id stream, const Clock& event) { join(clocks_[stream], event); }
  void host_waits(const Clock& event) { join(host_, event); }
  void host_waits_for_all() {
    for (const auto& [stream, clock] : clocks_) host_waits(clock);
  }

  // Work is never done by the first time that the host asks.
  bool is_done(Id stream) {
    const int queued = clocks_[stream][stream];
    if (host_[stream] < queued && std::exchange(asked_at_[stream], queued) < queued) return false;
    host_waits(clocks_[stream]);
    return true;
  }

 private:
  struct Pending {
    Work work;
    Id stream = 0;
    int number = 0;  // On its stream, from 1.
  };

  static void join(Clock& clock, const Clock& other) {
    for (const auto& [stream, count] : other) clock[stream] = std::max(clock[stream], count);
  }

  static bool conflict(const Work& a, const Work& b) {
    const auto begin = [](const Work& it) { return reinterpret_cast<std::uintptr_t>(it.memory); };
    return (a.writes || b.writes) && begin(a) < begin(b) + b.bytes && begin(b) < begin(a) + a.bytes;
  }

  Clock host_;
  std::map<Id, Clock> clocks_;
  std::map<Id, int> asked_at_;
  std::vector<Pending> pending_;  // Work that the host does not know to be done.
};
