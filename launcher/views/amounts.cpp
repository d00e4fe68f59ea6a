#include "launcher/views/amounts.hpp"

#include <fmt/format.h>

#include "core/base/text.hpp"
#include "sweep/analysis/progress.hpp"

namespace hpsweep {
namespace {

// "10 epochs or 2,000 tokens", or empty if a trial has no limit.
std::string limits_text(const Config& config) {
  const Progress& progress = config.objective.progress;
  std::vector<std::string> limits;
  if (config.epochs) limits.push_back(count_of(*config.epochs, "epoch"));
  if (const auto* amount = std::get_if<double>(&progress.max))
    limits.push_back(progress.text(*amount));
  if (const auto* formula = std::get_if<Expression>(&progress.max))
    limits.push_back(fmt::format("({}) {}", first_line(formula->text(), 100), progress.name));
  return join(limits, " or ");
}

}  // namespace

std::string plan_text(const Config& config, const History& history) {
  const std::string limits = limits_text(config);
  const std::string length = limits.empty() ? "" : ", up to " + limits;
  const std::string repeats = config.repeats > 1 ? fmt::format(", {} times", config.repeats) : "";
  const std::string budget =
      config.budget ? ", within a budget of " + config.budget->text(config.budget->seconds) : "";
  if (!config.original_trials.empty()) {
    return fmt::format("the best {} again, with {}{}{}", count_of(config.trials, "configuration"),
                       count_of(config.repeats, "new seed"), length, budget);
  }
  if (!config.searches()) return "one model" + repeats + length + budget;
  const std::string noun = config.repeats > 1 ? "configuration" : "trial";
  const std::string scheduler =
      config.scheduler.forecasts ? "early stopping by auto" : config.scheduler.name;
  return fmt::format(
      "{}{} by {} search{}{}{}{}{}",
      config.is_open_ended() ? noun + "s" : count_of(planned_configurations(config, history), noun),
      config.groups.empty() ? "" : " in " + count_of(std::ssize(config.groups), "group"),
      config.search.name, repeats, config.scheduler.intervenes ? " with " + scheduler : "",
      limits.empty() ? "" : length + " each", budget,
      config.patience ? fmt::format(", ending after {} without a better score",
                                    count_of(*config.patience, noun))
                      : "");
}

std::string trained_text(const History& history) {
  return history.objective().progress.text(total_progress(history));
}

std::string spent_text(const Budget& budget, double spent) {
  return fmt::format("{} of {} ({:.0f}%)", budget.text(spent), budget.text(budget.seconds),
                     100 * spent / budget.seconds);
}

std::optional<std::int64_t> expected_trials(const Config& config, const History& history) {
  const auto& closed = history.jobs().closed();
  if (config.is_open_ended() && !(closed && closed->state == JobEnd::done)) return std::nullopt;
  return trial_budget(config, history);
}

}  // namespace hpsweep
