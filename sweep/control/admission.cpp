#include "sweep/control/admission.hpp"

#include <algorithm>
#include <array>

#include "core/base/text.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/study/combine_rule.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

// Whether the leader applies this key to every job's trials.
bool holds_for_all_jobs(const std::string& table, const std::string& key) {
  if (table == "sweep") return key != "time_limit" && key != "directory" && key != "name";
  if (table == "trial") return key == "timeout" || key == "retries" || key == "stall_timeout";
  constexpr std::array whole{"params", "search", "scheduler", "stop", "checkpoint"};
  return std::ranges::count(whole, table) > 0;
}

std::map<KeyPath, Value> shared_settings(const std::string& config) {
  std::map<KeyPath, Value> settings;
  const Document document(config, "a stored config");
  for (const auto& [table, keys] : document.root()) {
    for (const auto& [key, value] : *as<Value::Table>(keys)) {
      // A number may differ from job to job, but the leader works a formula out for all of them.
      const bool is_sizing = table == "trial" && (key == "ranks" || key == "gpus_per_rank");
      if (holds_for_all_jobs(table, key) || (is_sizing && as<Value::Table>(value)))
        settings[{table, key}] = value;
    }
  }
  return settings;
}

std::vector<std::string> differences(const std::string& live, const std::string& offered) {
  if (live == offered) return {};
  const Config live_config = read_stored_config(live), offered_config = read_stored_config(offered);
  std::vector<std::string> found = refused_changes(live_config, offered_config);
  const auto rule = combine_difference(live_config, offered_config);
  if (rule && offered_config.trial.sizing.most_ranks() > 1) found.push_back(rule->text);
  if (!found.empty()) return found;
  const auto before = shared_settings(live), now = shared_settings(offered);
  const auto shown = [](const std::map<KeyPath, Value>& settings, const KeyPath& key) {
    return settings.contains(key) ? first_line(to_toml(settings.at(key)), 60) : "not set";
  };
  auto all = before;
  all.insert(now.begin(), now.end());
  for (const auto& [key, value] : all) {
    if (before.contains(key) && now.contains(key) && value == now.at(key)) continue;
    found.push_back(
        fmt::format("{} (was {}, now {})", key_text(key), shown(before, key), shown(now, key)));
  }
  return found;
}

// Null if the jobs that are there run the offer's code, or if either side's code is not known.
const CodeVersion* other_code(const Offer& offer, const History& history) {
  if (offer.code.hash.empty()) return nullptr;
  for (const JobRecord* job : history.jobs().present()) {
    const CodeVersion* code = job->code < 0 ? nullptr : &history.jobs().code_versions()[job->code];
    if (code && code->hash != offer.code.hash) return code;
  }
  return nullptr;
}

std::optional<Closing> refusal_by_budget(const Offer& offer, const Config& config) {
  if (!config.budget || config.budget->unit != Budget::Unit::gpus || offer.job.allocation.gpus > 0)
    return std::nullopt;
  return failure(
      R"(sweep.budget is in GPU-hours, which this job would never spend, since it trains on no GPU; give it GPUs, or write the budget as "100 core-hours" or "12h")",
      ExitStatus::bad_input);
}

}  // namespace

std::optional<std::string> why_cannot_join(const std::string& live, const std::string& offered) {
  const auto changes = differences(live, offered);
  if (changes.empty()) return std::nullopt;
  return fmt::format(
      "this job cannot join the running sweep with a change of {}; undo that, or run hpsweep stop "
      "and resume with the change once the other jobs have ended. hpsweep add gives a running "
      "sweep "
      "more trials",
      join(changes));
}

std::optional<Closing> reason_to_refuse(const Offer& offer, const Config& config,
                                        const History& history, bool is_live) {
  if (auto refusal = refusal_by_budget(offer, config)) return refusal;
  const bool array_is_known = history.jobs().knows_array(offer.job.array);
  // Or each task that was still in the queue would resume the sweep.
  const Stopping* stopping = history.jobs().stop_of(offer.job.array);
  if (stopping && !offer.returns && !history.jobs().find(offer.job.name)) {
    Closing closing = closing_for(*stopping);
    const bool was_stopped = closing.reason == Interruption::stop;
    closing.message = fmt::format(
        "this task of array {} does not start, since the sweep has ended: {}{}", offer.job.array,
        closing.message, was_stopped ? "; submit it again to resume" : "");
    closing.status = was_stopped ? ExitStatus::interrupted : ExitStatus::failed;
    return closing;
  }
  // Or a late task with --accept-changes would undo a change that was made since its submission.
  if (!is_live && array_is_known &&
      !differences(history.jobs().last_launch()->config, offer.config).empty()) {
    return failure(fmt::format("this task of array {} does not start, since the sweep has been "
                               "resumed with another config; cancel that array",
                               offer.job.array),
                   ExitStatus::bad_input);
  }
  if (!is_live) return std::nullopt;
  if (offer.fresh && !array_is_known) {
    return failure(
        "other jobs are at work on this sweep, so --fresh cannot move it aside; leave the flag out "
        "to join them, or end them first with hpsweep stop",
        ExitStatus::bad_input);
  }
  if (const CodeVersion* live = other_code(offer, history)) {
    return failure(
        fmt::format("this job cannot join the running sweep with other code ({}, not {}); undo the "
                    "edit, or run hpsweep stop and resume with --accept-changes",
                    offer.code.text(), live->text()),
        ExitStatus::bad_input);
  }
  const auto why = why_cannot_join(history.jobs().last_launch()->config, offer.config);
  return why ? std::optional(failure(*why, ExitStatus::bad_input)) : std::nullopt;
}

bool asks_for_retries(const Offer& offer, const History& history) {
  return offer.retry_failed && !history.jobs().knows_array(offer.job.array);
}

}  // namespace hpsweep
