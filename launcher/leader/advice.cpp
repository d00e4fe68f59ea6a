#include "launcher/leader/advice.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hpsweep {

Advice::Advice(const Config& config, const slurm::Plan& plan, const Watchdog& watchdog)
    : watchdog_(watchdog),
      minds_starving_(std::ranges::count(config.ignored_findings, "starved") == 0 &&
                      std::ranges::count(plan.findings, "cpu-overlap", &slurm::Finding::code) ==
                          0) {
  for (const Parameter& parameter : config.space) {
    if (parameter.searched()) times_unread_[parameter.name] = 0;
  }
}

void Advice::trial_returned(const Params& params, const std::vector<std::string>& unread) {
  for (const Value::Entry& param : params) {
    const auto entry = times_unread_.find(param.name);
    if (entry == times_unread_.end()) continue;
    if (std::ranges::count(unread, param.name) > 0) {
      ++entry->second;
    } else {
      times_unread_.erase(entry);
    }
  }
}

void Advice::rank_waited_for_cpu(int rank, double share, double now) {
  // Two busy processes on one core each wait half of the time.
  if (!minds_starving_ || share < 0.4) return;
  if (starved_.empty()) starved_since_ = now;
  starved_[rank] = share;
}

std::optional<std::string> Advice::take_unread_warning(bool at_end) {
  // One trial is too few: a plugin reads `momentum` only if the optimizer is SGD.
  constexpr int enough_trials = 8;
  std::vector<std::string> names;
  std::erase_if(times_unread_, [&](const auto& entry) {
    return entry.second >= (at_end ? 1 : enough_trials) &&
           (names.push_back("params." + entry.first), true);
  });
  if (names.empty()) return std::nullopt;
  return fmt::format(
      "warning: no trial has read {}, so searching {} changes nothing; check the spelling against "
      "the plugin's",
      first_line(join(names), 300), names.size() == 1 ? "it" : "them");
}

std::optional<slurm::Finding> Advice::take_starved_finding(double now, bool at_end) {
  constexpr double gathering_seconds = 2.5;  // So that one message names all the ranks.
  if (starved_.empty() || (!at_end && now - starved_since_ < gathering_seconds))
    return std::nullopt;
  std::vector<int> ranks;
  double worst = 0;
  for (const auto& [rank, share] : std::exchange(starved_, {})) {
    ranks.push_back(rank);
    worst = std::max(worst, share);
  }
  minds_starving_ = false;
  return slurm::Finding{
      slurm::Severity::warning, "starved",
      fmt::format("{} spent up to {:.0f}% of the time waiting for a CPU that others hold",
                  watchdog_.name(ranks), 100 * worst),
      "raise --cpus-per-task, start fewer threads or data-loader workers, or ask for --exclusive "
      "nodes"};
}

}  // namespace hpsweep
