#include "launcher/views/sweep_list.hpp"

#include <fmt/format.h>

#include "core/base/duration.hpp"
#include "core/base/fields.hpp"
#include "core/base/text.hpp"
#include "launcher/views/amounts.hpp"
#include "launcher/views/json.hpp"
#include "launcher/views/summary.hpp"
#include "sweep/analysis/progress.hpp"
#include "sweep/history/repeats.hpp"

namespace hpsweep {
namespace {

std::string name_in_list(const fs::path& directory) { return first_line(directory.native(), 200); }

std::string best_in_list(const StoredSweep& sweep) {
  const auto won = winner(sweep.history, sweep.config.repeats);
  if (!won || !won->score) return "-";
  return fmt::format("{} {} (trial {})", first_line(sweep.config.objective.metric, 40),
                     short_number(*won->score), won->trial);
}

}  // namespace

void SweepList::add(const SweepStatus& status) {
  if (as_json_) return objects_.push_back(status_json(status));
  const auto& [config, history] = status.sweep;
  const auto planned = expected_trials(config, history);
  const double idle = std::max(0.0, unix_seconds() - history.jobs().latest_time());
  rows_.push_back(
      {name_in_list(config.directory),
       !status.queued.empty()  ? "queued"
       : !status.error.empty() ? "failed"
                               : word_for(status.state),
       grouped(history.trials().count_ended()) + (planned ? " of " + grouped(*planned) : ""),
       grouped(history.trials().count(TrialState::failed)),
       status.owner ? "now" : duration_text(idle) + " ago", best_in_list(status.sweep)});
}

void SweepList::add_unbegun(const fs::path& directory,
                            const std::vector<slurm::ListedJob>& queued) {
  if (as_json_) return objects_.push_back(queued_json(directory, queued));
  rows_.push_back(
      {name_in_list(directory), queued.empty() ? "not begun" : "queued", "-", "-", "-", "-"});
}

void SweepList::add_unreadable(const fs::path& directory, const std::string& error) {
  if (as_json_) return objects_.push_back(unreadable_json(directory, error));
  rows_.push_back({name_in_list(directory), "unreadable", "-", "-", "-", "-"});
  errors_.push_back(error + "\n");
}

std::string SweepList::text() const {
  return as_json_ ? "[\n" + join(objects_, ",") + "]\n" : aligned(rows_) + join(errors_, "");
}

}  // namespace hpsweep
