#pragma once

#include <map>

#include "sweep/history/history.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// Turns the ranks' samples of their GPUs into the journal's records, and into findings.
class GpuWatch {
 public:
  GpuWatch(const Config& config, const History& history);

  struct Excess {
    double share = 0;  // Of the GPU's memory that the trial holds.
    std::string text;  // It can follow "it".
  };
  // `rank_name` is for messages. Returns an excess only under trial.limit_gpu_memory.
  std::optional<Excess> take(int rank, const std::string& rank_name, const GpuSampled& sample,
                             double now);

  // Those that are due. A running trial gets one early, and then one every half minute.
  std::vector<GpuUsed> take_records(double now, bool at_end);
  // Each is given once.
  std::vector<Found> take_findings(bool at_end);

 private:
  struct Unrecorded {
    GpuUse use;
    double due_at = 0;
  };
  struct Window {
    GpuUse use;
    std::string rank_name;
    double total_mb = 0;
  };

  void find(Found finding);
  void judge(const Window& window);
  [[nodiscard]] std::string smaller_share(double percent, double total_mb) const;

  const Config& config_;
  const History& history_;
  double share_;
  std::map<TrialId, Unrecorded> unrecorded_;
  std::map<int, Window> windows_;  // By rank.
  GpuUse all_;
  std::set<std::string> silent_;  // Codes that were given, or are ignored.
  std::vector<Found> findings_;
};

}  // namespace hpsweep
