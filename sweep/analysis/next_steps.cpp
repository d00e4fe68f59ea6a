#include "sweep/analysis/next_steps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/base/text.hpp"
#include "sweep/analysis/lead.hpp"
#include "sweep/analysis/widening.hpp"
#include "sweep/config/params.hpp"
#include "sweep/history/advised_share.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/history/spaces.hpp"

namespace hpsweep {
namespace {

std::string listed(std::vector<std::string> words) {
  const std::string last = words.back();
  words.pop_back();
  return words.empty() ? last : join(words) + " and " + last;
}

std::string assignment_of(const Parameter& parameter) {
  return fmt::format("params.{}={}", toml_key(parameter.name), to_toml(declaration(parameter)));
}

class Advisor {
 public:
  Advisor(const Config& config, const History& history, const CommandLines& commands,
          const std::vector<ParameterImportance>& importances)
      : config_(config),
        history_(history),
        importances_(importances),
        commands_(commands),
        space_(space_in_force(commands_.stored_config(), history)) {}

  [[nodiscard]] std::optional<NextStep> retry_failures() const {
    const std::int64_t failed = history_.trials().count(TrialState::failed);
    if (failed == 0) return std::nullopt;
    return NextStep{
        fmt::format("{} failed. Fix the cause, and then run {} again. If the fix is in your "
                    "config file, name that file in this command.",
                    count_of(failed, "trial"), failed == 1 ? "it" : "them"),
        commands_.retry_failed()};
  }

  [[nodiscard]] std::optional<NextStep> search_on() const {
    const auto ending = early_ending(config_, history_);
    if (!ending) return std::nullopt;
    return NextStep{fmt::format("The sweep has ended because {}. To go on, raise {}.",
                                ending->cause, ending->key),
                    commands_.search_on()};
  }

  [[nodiscard]] std::optional<NextStep> widen_ranges() const {
    std::vector<std::string> edges, assignments;
    for (const auto& [name, importance, edge] : importances_) {
      const Parameter* parameter = still_searched(name);
      const auto wider = parameter ? widened(*parameter, edge) : std::nullopt;
      if (!wider) continue;
      edges.push_back(fmt::format("the {} end of {}",
                                  edge == ParameterImportance::Edge::low ? "low" : "high", name));
      assignments.push_back(assignment_of(*wider));
    }
    if (edges.empty()) return std::nullopt;
    return NextStep{fmt::format("The best trials crowd {}, so better values may lie beyond. "
                                "Widen the {} and search on.",
                                listed(edges), edges.size() == 1 ? "range" : "ranges"),
                    commands_.change_space(assignments)};
  }

  [[nodiscard]] std::optional<NextStep> fix_idle_parameters() const {
    // With fewer, the forest misses real effects.
    const auto needed = std::max<std::size_t>(30, 8 * importances_.size());
    const std::vector<TrialId> best = history_.best(needed * config_.repeats);
    if (best.size() < needed * config_.repeats || !config_.objective.scalar()) return std::nullopt;
    const auto won = winner(history_, config_.repeats);
    std::vector<std::string> names, assignments;
    for (const ParameterImportance& measured : importances_) {
      const Parameter* parameter = still_searched(measured.parameter);
      const Value* value = won ? find_named(won->params, measured.parameter) : nullptr;
      if (measured.importance >= 0.01 || !parameter || !value || is_conditional(*parameter) ||
          !varies_among(*parameter, std::span(best).first(std::size_t{10} * config_.repeats)))
        continue;
      names.push_back(parameter->name);
      // A constant table would be read as a namespace.
      assignments.push_back(assignment_of(as<Value::Table>(*value)
                                              ? Parameter{parameter->name, Choice{{*value}}}
                                              : Parameter{parameter->name, *value}));
    }
    if (names.empty()) return std::nullopt;
    // A grid with one dimension fewer has no new point.
    const std::string command =
        config_.search.source == PointSource::grid ? "" : commands_.change_space(assignments);
    const bool one = names.size() == 1;
    return NextStep{
        fmt::format(
            "{} made almost no difference to {}, so you can set {} to the best trial's {}.{}",
            first_line(listed(names), 300), config_.objective.metric, one ? "it" : "them",
            one ? "value" : "values",
            config_.search.learns && !command.empty()
                ? " In this sweep, the searcher would then ignore the earlier trials that "
                  "had other values."
                : ""),
        command};
  }

  [[nodiscard]] std::optional<NextStep> confirm_winner(bool has_top_replay) const {
    if (!config_.searches() || config_.scheduler.changes_params ||
        !history_.checkpoints().copies().empty() || config_.scheduler.replays ||
        !config_.objective.others.empty())
      return std::nullopt;
    // The first group whose winner has rivals speaks for all.
    constexpr int most_groups = 16;
    std::optional<Lead> lead;
    for (int group = 0;
         group < std::min(history_.groups().size(), most_groups) && (!lead || lead->rivals == 0);
         ++group)
      lead = lead_of_winner(history_, config_.repeats, group);
    if (!lead || lead->rivals == 0) return std::nullopt;
    const char* noun = config_.repeats > 1 ? "configuration" : "trial";
    const char* source = config_.repeats > 1      ? "the spread of their repeats"
                         : config_.objective.mean ? "the spread of their folds"
                                                  : "the jitter from epoch to epoch";
    const int top = 1 + lead->rivals;
    return NextStep{
        fmt::format("{8} winner is within the noise: {0} {1} leads {0} {2} by {3:.5g} in {4}, and "
                    "{5} explains up to {6:.5g}. Train the best {7}{9} again with new seeds.",
                    noun, lead->winner, lead->second, lead->lead, config_.objective.metric, source,
                    lead->noise, top, config_.groups.empty() ? "The" : "A group's",
                    config_.groups.empty() ? "" : " of each group"),
        commands_.replay_top(top, std::clamp(2 * config_.repeats, 5, 10'000), has_top_replay)};
  }

  [[nodiscard]] std::optional<NextStep> fill_gpus() const {
    const GpuUse& use = history_.trials().gpu();
    if (use.seconds < GpuUse::least_seconds || use.percent() >= GpuUse::underused_percent ||
        std::ranges::count(config_.ignored_findings, "gpu-underused") > 0)
      return std::nullopt;
    const std::string seen =
        fmt::format("The GPUs were busy for only {:.0f}% of the trials' time.", *use.percent());
    const auto found = std::ranges::find(history_.jobs().findings(), "gpu-underused", &Found::code);
    if (found == history_.jobs().findings().end()) {
      return NextStep{seen +
                      " Let trials share a GPU by lowering trial.gpus_per_rank, or raise "
                      "--cpus-per-task if they wait for data."};
    }
    // The right share depends on the size of the GPU's memory, which only the finding knew.
    const std::optional<double> share = advised_share(*found);
    return NextStep{fmt::format("{} To fill them, {}.", seen, found->remedy),
                    share ? commands_.share_gpus(*share) : ""};
  }

 private:
  // Null if a change of the config has removed or narrowed it, so that the trials so far speak of
  // another range.
  [[nodiscard]] const Parameter* still_searched(const std::string& name) const {
    const auto now = std::ranges::find(space_, name, &Parameter::name),
               shown = std::ranges::find(config_.space, name, &Parameter::name);
    return now != space_.end() && now->domain == shown->domain ? &*now : nullptr;
  }

  // Such a parameter's importance is small if its branch is rare.
  [[nodiscard]] bool is_conditional(const Parameter& parameter) const {
    return !parameter.when.empty() || std::ranges::any_of(space_, [&](const Parameter& other) {
      return std::ranges::count(other.when, parameter.name, &Condition::parent) > 0;
    });
  }

  // If the best trials agree on a parameter, it matters among them, however small its share of the
  // whole variance.
  [[nodiscard]] bool varies_among(const Parameter& parameter, std::span<const TrialId> best) const {
    double low = 1, high = 0;
    for (const TrialId id : best) {
      const Value* value = find_named(history_[id].params, parameter.name);
      if (!value) return false;
      low = std::min(low, parameter.to_unit(*value));
      high = std::max(high, parameter.to_unit(*value));
    }
    return high - low >= 0.5;
  }

  const Config& config_;
  const History& history_;
  const std::vector<ParameterImportance>& importances_;
  const CommandLines& commands_;
  Space space_;
};

}  // namespace

std::optional<EarlyEnding> early_ending(const Config& config, const History& history) {
  const auto& closed = history.jobs().closed();
  if (closed && closed->reason == Interruption::budget)
    return EarlyEnding{"its budget is spent", "sweep.budget"};
  if (!closed || closed->reason != Interruption::patience || !config.patience) return std::nullopt;
  return EarlyEnding{count_of(*config.patience, config.repeats > 1 ? "configuration" : "trial") +
                         " in a row had no better score",
                     "stop.patience"};
}

std::vector<NextStep> next_steps(const Config& config, const History& history,
                                 const CommandLines& commands,
                                 const std::vector<ParameterImportance>& importances,
                                 bool has_top_replay) {
  const Advisor advisor(config, history, commands, importances);
  std::vector<NextStep> steps;
  for (const auto& step : {advisor.retry_failures(), advisor.search_on(), advisor.widen_ranges(),
                           advisor.confirm_winner(has_top_replay), advisor.fix_idle_parameters(),
                           advisor.fill_gpus()}) {
    if (step) steps.push_back(*step);
  }
  return steps;
}

}  // namespace hpsweep
