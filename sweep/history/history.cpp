#include "sweep/history/history.hpp"

#include <algorithm>
#include <concepts>
#include <variant>

#include "core/base/error.hpp"
#include "sweep/history/fair_order.hpp"

namespace hpsweep {
namespace {

// `all` has the best first.
std::vector<TrialId> front_among(const History& history, const std::vector<TrialId>& all) {
  const Ranking& ranking = history.ranking();
  const auto was_dominated = [&](const TrialRecord& trial) {
    return is_cut_short(history.objective(), trial) && std::ranges::any_of(all, [&](TrialId other) {
             return other != trial.id && dominated(history, history[other], trial);
           });
  };
  std::vector<TrialId> ranked;
  std::vector<Losses> losses;
  for (const TrialId id : all) {
    const TrialRecord& trial = history[id];
    if (!ranked.empty() && ranking.lacks_folds(trial) && !ranking.lacks_folds(history[ranked[0]]))
      break;
    Losses own = ranking.losses(trial);
    if (!own.complete() || was_dominated(trial)) continue;
    ranked.push_back(id);
    losses.push_back(std::move(own));
  }
  std::vector<TrialId> front;
  for (const std::size_t index : undominated(losses)) front.push_back(ranked[index]);
  return front;
}

}  // namespace

template <class OnePart>
void History::on(const OnePart& record) {
  if constexpr (requires { trials_.on(record); }) {
    trials_.on(record);
  } else {
    jobs_.on(record);
  }
}

void History::apply(const Record& record) {
  std::visit(
      [this]<class Held>(const Held& held) {
        // These two begin the times of another job's clock.
        constexpr bool sets_clock = std::same_as<Held, Launched> || std::same_as<Held, Led>;
        if constexpr (!sets_clock && requires { held.time; }) jobs_.advance_clock(held.time);
        on(held);
      },
      record);
}

void History::set_objective(Objective objective) {
  scores_.set_objective(std::move(objective));
  for (TrialId trial = 0; trial < size(); ++trial) scores_.score_again(trials_.edit(trial));
}

void History::on(const Launched& record) {
  trials_.give_up_cut_off_runs();
  trials_.pause_running();
  jobs_.on(record);
  changes_.on(record);
}

void History::on(const Left& record) {
  const JobRecord* job = jobs_.find(record.name);
  jobs_.on(record);  // It throws if there is no such job.
  trials_.cut_off(*job);
}

void History::on(const Closed& record) {
  trials_.give_up_cut_off_runs();
  jobs_.on(record);
}

void History::on(const Stopping& record) {
  if (record.trial) {
    trials_.edit(*record.trial).asked_to_stop = true;
  } else {
    jobs_.on(record);
  }
}

void History::on(const Versioned& record) {
  if (record.trial) {
    TrialRecord& trial = trials_.edit(*record.trial);
    trial.code = jobs_.add_code_version(record.code);
  } else {
    jobs_.on(record);
  }
}

void History::on(const Changed& record) {
  if (!jobs_.last_launch()) fail("it changes a sweep that was never launched");
  trials_.on(record);
  changes_.on(record, *jobs_.last_launch(), trials_);
}

void History::on(const Created& record) {
  trials_.on(record);
  groups_.add(trials_.edit(record.trial), objective().group_by);
  changes_.set_origin(trials_);
}

void History::on(const Repeated& record) {
  trials_.on(record);
  groups_.add(trials_.edit(record.trial), objective().group_by);
  changes_.set_origin(trials_);
}

void History::on(const Started& record) {
  trials_.on(record, jobs_);
  checkpoints_.on(record, trials_.edit(record.trial));
}

// In these three, a part that needs the trial as it was goes first.
void History::on(const Reported& record) {
  TrialRecord& trial = trials_.edit(record.trial);
  jobs_.on(record, trial);
  Checkpoints::on(record, trial);
  trials_.on(record);
  scores_.add_row(trial, record);
}

void History::on(const Concluded& record) {
  checkpoints_.on(record, trials_.edit(record.trial));
  trials_.on(record);
}

void History::on(const Ended& record) {
  const TrialRecord& trial = trials_.edit(record.trial);
  jobs_.on(record, trial);
  trials_.on(record);
  changes_.on(record, trial);
  if (trial.ended() || !record.error.empty()) jobs_.count_progress(trial);
}

void History::on(const Saved& record) {
  TrialRecord& trial = trials_.edit(record.trial);
  Checkpoints::on(record, trial);
  trial.has_lacked_space = false;
  jobs_.count_progress(trial);
}

void History::on(const Copied& record) {
  TrialRecord& trial = trials_.edit(record.trial);
  checkpoints_.on(record, trial, trials_.edit(record.donor));
  if (record.trial != record.donor) jobs_.count_progress(trial);
}

// It counts as progress, since the trial fails after a few of these and the sweep goes on.
void History::on(const Killed& record) {
  trials_.on(record);
  jobs_.count_progress(trials_[record.trial]);
}

void History::on(const Calibrated& record) {
  if (!(record.steps > 0)) fail("it makes an epoch of {} steps", record.steps);
  scores_.on(record);
}

std::vector<TrialId> History::best(std::size_t most) const {
  std::vector<Merit> ranked = fair_merits(*this);
  std::vector<TrialId> ids(std::min(most, ranked.size()));
  // partial_sort uses a heap, which is slow when all the trials are wanted.
  const auto last = ranked.begin() + std::ssize(ids);
  std::ranges::nth_element(ranked, last);
  std::sort(ranked.begin(), last);
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = ranked[i].trial;
  return ids;
}

std::vector<TrialId> History::pareto_front() const {
  std::vector<std::vector<TrialId>> groups(groups_.size());
  for (const TrialId id : best(size())) groups[trials_[id].group].push_back(id);
  std::vector<TrialId> fronts;
  for (const std::vector<TrialId>& group : groups)
    std::ranges::copy(front_among(*this, group), std::back_inserter(fronts));
  return fronts;
}

std::int64_t planned_configurations(const Config& config, const History& history) {
  const std::int64_t most = config.trials_asked.value_or(most_trials);
  const std::int64_t own =
      config.trials == most ? most : std::min(most, config.trials + history.changes().unlisted());
  return own + history.changes().added_trials();
}

std::int64_t configuration_budget(const Config& config, const History& history) {
  return planned_configurations(config, history) +
         std::min<std::int64_t>(history.trials().skipped_configurations(), most_free_skips(config));
}

std::int64_t trial_budget(const Config& config, const History& history) {
  const std::int64_t most = configuration_budget(config, history) * config.repeats;
  const auto& closed = history.jobs().closed();
  if (!closed || closed->state != JobEnd::done) return most;
  if (closed->reason != Interruption::none || config.is_open_ended() || config.stop_after ||
      curtailment(config, history))
    return history.size();
  // A grid or a list may have had no points to take the skipped ones' place.
  return std::clamp<std::int64_t>(history.size(), config.all_trials(), most);
}

std::optional<double> share_of_limit(const Config& config, const Params& params, Extent extent) {
  std::optional<double> share;
  if (const auto epochs = max_epochs(config, params)) share = extent.trained / *epochs;
  const Progress& progress = config.objective.progress;
  const auto limit =
      progress.kind == Progress::Kind::epochs ? std::nullopt : progress.limit(params);
  return limit ? std::max(share.value_or(0), extent.progress / *limit) : share;
}

double share_done(const Config& config, const History& history) {
  const Trials& trials = history.trials();
  const double planned = std::max<std::int64_t>(trial_budget(config, history), 1);
  const bool all_reach_limit = config.has_limit() &&
                               (!config.scheduler.intervenes || config.scheduler.changes_params) &&
                               config.trial_rules.empty();
  if (!all_reach_limit) {
    // Under promotion a trial does not end before the sweep does.
    const auto started = history.size() - trials.count(TrialState::running);
    return (config.scheduler.pauses_trials ? started : trials.count_ended()) / planned;
  }
  // Each trial weighs as much as its limit, and those to come as much as the others on average.
  double done = 0, all = 0;
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    const double weight = config.objective.progress.limit(trial.params).value_or(1);
    const double share = share_of_limit(config, trial.params, trial.extent()).value_or(0);
    done += weight * (trial.ended() ? 1 : std::min(share, 1.0));
    all += weight;
  }
  return all > 0 ? done / all * history.size() / planned : 0;
}

const Curtailed* curtailment(const Config& config, const History& history) {
  for (const Curtailed& it : history.changes().curtailments()) {
    if (it.error.empty() ? configuration_budget(config, history) <= it.configurations
                         : history[it.trial].ended())
      return &it;
  }
  return nullptr;
}

}  // namespace hpsweep
