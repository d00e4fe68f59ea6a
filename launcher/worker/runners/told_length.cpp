#include "launcher/worker/runners/told_length.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "sweep/config/placeholders.hpp"

namespace hpsweep {

ToldLength ToldLength::of(const Entry& entry) {
  std::vector<std::string> texts = entry.command;
  texts.insert(texts.end(), entry.wrapper.begin(), entry.wrapper.end());
  for (const auto& [name, text] : entry.env) texts.push_back(text);
  const auto names = [&](const char* attribute) {
    return std::ranges::any_of(texts, [&](const auto& it) { return has_attribute(it, attribute); });
  };
  return {names("max_epochs"), names("max_progress")};
}

bool ToldLength::covers(const TrialRun& run) const {
  const auto most_epochs = run.max_epochs();
  const auto most_progress = run.max_progress();
  const bool knows_epochs = epochs && most_epochs, knows_progress = progress && most_progress;
  if (run.context().config.objective.progress.kind == Progress::Kind::epochs)
    return knows_epochs || knows_progress;
  return (knows_epochs || knows_progress) &&
         (knows_epochs || !most_epochs || run.epochs_done() < *most_epochs) &&
         (knows_progress || !most_progress || run.progress() < *most_progress);
}

}  // namespace hpsweep
