#pragma once

#include <compare>
#include <vector>

namespace hpsweep::slurm {

// Where a CPU or a GPU sits in its node; -1 where unknown.
struct Place {
  int socket = -1;
  int numa = -1;

  auto operator<=>(const Place&) const = default;
  void fields(auto& visit) { visit(socket, numa); }
};

enum class Distance { same_numa, same_socket, far };

// An unknown place is never far.
Distance distance(Place from, Place to);

// A hardware thread, which is what Linux calls a CPU.
struct Cpu {
  Place place;
  int core = 0;  // The lowest id among its core's hardware threads.
  int id = 0;

  auto operator<=>(const Cpu&) const = default;  // Keeps neighbours in the machine together.
};

std::vector<int> ids_of(const std::vector<Cpu>& cpus);  // Ascending.
int count_cores(const std::vector<Cpu>& cpus);

// CPUs packed as arithmetic runs, so that a whole node is a few numbers on the wire.
class CpuSet {
 public:
  CpuSet() = default;
  explicit CpuSet(std::vector<Cpu> cpus);

  [[nodiscard]] std::vector<Cpu> unpack() const;  // Sorted.
  bool operator==(const CpuSet&) const = default;
  void fields(auto& visit) { visit(runs_); }

 private:
  struct Run {
    Place place;
    int past_core = 0;  // Each id minus its core's.
    int first = 0, stride = 0, count = 0;

    bool operator==(const Run&) const = default;
    void fields(auto& visit) { visit(place, past_core, first, stride, count); }
  };

  std::vector<Run> runs_;
};

}  // namespace hpsweep::slurm
