#include "sweep/study/changes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "core/base/text.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/policy/search/earlier.hpp"
#include "sweep/policy/search/points.hpp"
#include "sweep/policy/search/searcher.hpp"
#include "sweep/study/combine_rule.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

bool is_of_the_search(const SettingChange& change) {
  return change.table == "params" || change.table == "search" || change.table == "scheduler";
}

bool is_of_the_length(const SettingChange& change) {
  return change.table == "sweep" && (change.key == "epochs" || change.key == "max_progress");
}

// It has ended at the old limit or was about to, and the new limit is further. A script may stop
// short of its limit by less than an interval, as when it rounds its number of batches down.
bool is_at_limit(const TrialRecord& trial, const Config& before, const Config& now) {
  const bool by_progress = before.objective.progress.kind != Progress::Kind::epochs;
  const bool has_completed = by_progress && trial.state == TrialState::completed;
  if ((trial.verdict != Verdict::complete && !has_completed) ||
      trial.state == TrialState::stopped || trial.state == TrialState::failed)
    return false;
  const Extent end = trial.extent_at(std::max(trial.judged_epoch, trial.epochs()));
  const double interval =
      by_progress ? end.progress - trial.extent_at(trial.epochs() - 1).progress : 0;
  const auto reaches = [&](const Config& config) {
    return share_of_limit(config, trial.params, {end.trained, end.progress + 0.99 * interval}) >= 1;
  };
  const auto share = [&](const Config& config) {
    return share_of_limit(config, trial.params, end);
  };
  return (reaches(before) || trial.short_of_epochs) && share(now) < share(before) && share(now) < 1;
}

bool must_stay(const TrialRecord& trial, const Config& before, const Config& now) {
  return is_at_limit(trial, before, now) && trial.ended() && trial.checkpoints.empty();
}

std::string why_not_this_length(const Config& before, const Config& now, const History& history) {
  if (!now.has_limit())
    return "the old trials had a limit on their training, and the new ones would have none";
  const auto *old_limit = std::get_if<double>(&before.objective.progress.max),
             *new_limit = std::get_if<double>(&now.objective.progress.max);
  if ((now.epochs && before.epochs > now.epochs) ||
      (old_limit && new_limit && *old_limit > *new_limit))
    return "the old trials have trained for longer than the new limit allows";
  for (TrialId id = 0; id < history.size(); ++id) {
    const auto share = [&](const Config& config) {
      return share_of_limit(config, history[id].params, history[id].extent()).value_or(0);
    };
    if (share(now) > std::max(1.0, share(before)))
      return fmt::format("trial {} has trained for longer than the new limit allows", id);
  }
  if (!before.has_limit()) return "";
  if (now.objective.mean) return "old and new scores would be means over different folds";
  for (TrialId configuration = 0; configuration < history.trials().configurations();
       ++configuration) {
    const auto trials = history.trials().trials_of(configuration);
    const bool is_finished =
        std::ssize(trials) >= now.repeats &&
        std::ranges::all_of(trials, [&](TrialId id) { return history[id].ended(); });
    if (is_finished || std::ranges::none_of(
                           trials, [&](TrialId id) { return must_stay(history[id], before, now); }))
      continue;
    return fmt::format(
        "the mean of configuration {} would mix repeats of both lengths, unless the sweep first "
        "ends with the old limit",
        configuration);
  }
  return "";
}

std::vector<std::string> sorted_names(const Space& space) {
  std::vector<std::string> names;
  for (const Parameter& parameter : space.all()) names.push_back(parameter.name);
  std::ranges::sort(names);
  return names;
}

// The program and its script, without their folders.
std::vector<std::string> program_of(const Entry& entry) {
  std::vector<std::string> words = entry.command;
  const std::size_t script = script_position(words);
  words.resize(script < words.size() && !words[script].starts_with('-') ? script + 1 : 1);
  for (std::string& word : words) word = std::filesystem::path(word).filename();
  return words;
}

// A configuration's repeats go on together or not at all, so that its mean is of equal lengths.
void add_trials_at_limit(const History& history, const Config& before, const Config& now,
                         bool may_train_on, Changed& change) {
  for (TrialId configuration = 0; configuration < history.trials().configurations();
       ++configuration) {
    const auto trials = history.trials().trials_of(configuration);
    const auto stays = [&](TrialId id) { return must_stay(history[id], before, now); };
    const bool go_on = may_train_on && std::ranges::none_of(trials, stays);
    for (const TrialId id : trials) {
      if (!is_at_limit(history[id], before, now)) continue;
      change.at_old_limit.push_back(id);
      if (go_on) change.going_on.push_back(id);
    }
  }
}

// It may come out too high, which only overstates the number of trials to come.
std::int64_t count_unlisted(const Config& config, const History& history) {
  constexpr TrialId most_walked = 1'000'000;
  if (!config.search.is_finite()) return 0;
  EarlierPoints earlier(config.space);
  std::int64_t unlisted = 0;
  for (TrialId id = 0; id < history.size(); ++id) {
    if (history[id].earlier_repeat >= 0) continue;
    earlier.add(history[id].params);
    if (!history[id].added) ++unlisted;  // An added point has its own share of the budget.
  }
  const auto searcher = config.make_searcher();
  std::size_t unmatched = earlier.size();
  for (TrialId position = 0; unmatched > 0 && position < most_walked; ++position) {
    const auto point = searcher->suggest(position);
    if (!point) break;
    if (!earlier.take(*point)) continue;
    --unmatched;
    --unlisted;
  }
  return unlisted;
}

Changed plan_change(const Config& before, const Config& now, const History& history,
                    bool may_train_on) {
  Changed change{.changes = refused_changes(before, now)};
  change.unlisted = count_unlisted(now, history);
  add_trials_at_limit(history, before, now, may_train_on, change);
  // The scheduler that paused these trials is no longer there to resume them.
  const bool lifts_pauses =
      before.scheduler.name != now.scheduler.name || !now.scheduler.pauses_trials;
  for (TrialId id = 0; before.scheduler.pauses_trials && lifts_pauses && id < history.size();
       ++id) {
    if (!history[id].ended() && history[id].verdict == Verdict::pause)
      change.going_on.push_back(id);
  }
  return change;
}

// For the console, once the history has taken the record.
std::vector<std::string> change_notes(const Changed& change, const Config& config,
                                      const History& history) {
  std::vector<std::string> notes{"accepted a change of " + first_line(join(change.changes), 2000)};
  std::int64_t fitting = 0, staying = 0;
  for (TrialId id = 0; id < history.size(); ++id) {
    if (history[id].copies.empty() && as_point_of(config.space, history[id].params)) ++fitting;
    if (history[id].short_of_epochs) ++staying;
  }
  if (config.search.learns && history.size() > 0) {
    notes.push_back(fmt::format("the searcher learns from {} of {} so far", fitting,
                                count_of(history.size(), "trial")));
  }
  if (!change.at_old_limit.empty()) {
    const bool by_epochs = config.epochs && !config.objective.progress.has_limit();
    notes.push_back(
        fmt::format("training goes on to {} in {}{}",
                    by_epochs ? fmt::format("epoch {}", *config.epochs) : "the new limit",
                    count_of(history.size() - history.trials().count_ended(), "earlier trial"),
                    staying == 0 ? ""
                                 : fmt::format("; {} more cannot continue without a checkpoint, "
                                               "which at most the best checkpoint.keep trials have",
                                               staying)));
  }
  return notes;
}

}  // namespace

bool have_same_names(const Space& a, const Space& b) { return sorted_names(a) == sorted_names(b); }

std::string why_not_acceptable(const SettingChange& change, const Config& before, const Config& now,
                               const History& history) {
  if (now.scheduler.replays) return "a replay needs a directory of its own";
  if (is_of_the_search(change) || change.key == "combine" || change.key == "function") return "";
  if (change.table == "sweep") {
    if (is_of_the_length(change)) return why_not_this_length(before, now, history);
    if (change.key == "progress") return "the old trials' training was measured in another unit";
    return change.key == "seed" ? "the old trials' seeds and validation data came from the old seed"
                                : "the old trials were stopped and kept by other rules";
  }
  if (change.table == "data") return "old and new scores would come from different data";
  // A command names its parameters, so it has to follow them.
  const bool follows_params = !before.trial.entry.command.empty() &&
                              !now.trial.entry.command.empty() &&
                              program_of(before.trial.entry) == program_of(now.trial.entry) &&
                              !have_same_names(before.space, now.space);
  return follows_params ? "" : "old and new scores would come from different programs";
}

// The notes precede the launch, so that no cut of the journal leaves the new rule without them.
void Changes::note_combine_change() {
  const auto& last = history_.jobs().last_launch();
  if (!last || last->config.empty()) return;
  const Config before = read_stored_config(last->config);
  const auto change = combine_change(before, config_, history_);
  if (!change) return;
  std::int64_t scored = 0;
  for (TrialId id = 0; id < history_.size(); ++id) {
    if (!history_[id].combined_ranks) continue;
    ++scored;
    const std::string extent = fmt::format(" up to epoch {}", history_[id].epochs());
    const Value* earlier = find_named(history_[id].notes, "combine");
    std::string note = earlier ? to_plain_text(*earlier) : "";
    if (note.ends_with(extent)) continue;  // It has not trained since the last change.
    note += fmt::format("{}{}{}", earlier ? ", then " : "", combine_rule(before), extent);
    emit_(Noted{id, {{"combine", {note}}}});
  }
  news_.push_back(fmt::format(
      "accepted a change of {}; the old rule has scored {}, which note_combine in trials.csv "
      "marks. If those scores are wrong, pass --fresh to start again",
      change->text, count_of(scored, "trial")));
}

// It compares with the config of the last change, and not of the last launch, since the journal may
// have been cut between a launch and its change.
void Changes::accept(bool may_train_on) {
  const std::string accepted = history_.changes().accepted_config();
  const std::string& now = history_.jobs().last_launch()->config;
  if (accepted == now || accepted.empty() || now.empty()) return;
  const Config before = read_stored_config(accepted);
  const std::vector<SettingChange> changes = setting_changes(before, config_);
  const bool changes_search = std::ranges::any_of(changes, is_of_the_search);
  // The correction of a misspelt metric needs no flag, and makes no trial an earlier one.
  if (std::ranges::none_of(changes, is_of_the_length) && !changes_search) return;
  const Changed change = plan_change(before, config_, history_, may_train_on);
  emit_(change);
  std::ranges::move(change_notes(change, config_, history_), std::back_inserter(news_));
  if (changes_search && config_.trials_asked && history_.changes().queued_points().empty() &&
      history_.trials().configurations() >= configuration_budget(config_, history_))
    news_.emplace_back("sweep.trials has been reached already; raise it to try the new settings");
}

void Changes::add(Added added) {
  if (history_.changes().has_taken(added.request)) return;
  news_.push_back(added.point ? "added the point " + first_line(to_toml({*added.point}), 300)
                              : "added " + count_of(added.trials, "trial"));
  emit_(std::move(added));
}

void Changes::asked(Asked record) {
  const TrialRecord& trial = history_[record.trial];
  const Value* earlier = trial.proposed ? find_named(trial.params, record.name) : nullptr;
  if (earlier && *earlier == record.value) return;  // In an earlier run.
  const bool was_full =
      history_.changes().asked().parameters().size() == AskedSpace::most_parameters;
  emit_(std::move(record));
  if (was_full || history_.changes().asked().parameters().size() < AskedSpace::most_parameters)
    return;
  news_.emplace_back(
      "the objective has reached the limit of 1,000 parameters, so further ones are drawn at "
      "random; use the same names in every trial");
}

std::optional<std::string> Changes::removed_params(TrialId trial) const {
  const TrialRecord& record = history_[trial];
  if (!record.inherited || record.has_reported || config_.objective.returned) return std::nullopt;
  const std::vector<std::string> present = sorted_names(config_.space);
  std::vector<std::string> names;
  for (const Value::Entry& entry : record.params) {
    if (!std::ranges::binary_search(present, entry.name)) names.push_back(entry.name);
  }
  return names.empty() ? std::nullopt : std::optional(first_line(join(names), 200));
}

bool Changes::is_replaceable(TrialId trial) const {
  const TrialRecord& record = history_[trial];
  // A grid or a list runs all its points again once it has a new parameter.
  const auto is_new = [&](const std::string& name) { return !find_named(record.params, name); };
  return record.rows.empty() && (!config_.search.is_finite() ||
                                 std::ranges::any_of(searched_names(config_.space), is_new));
}

// A trial keeps the parameters that it began with for as long as its code can do without the new
// ones. A failure before the first report of a run suggests that the code cannot.
std::optional<std::string> Changes::supply_new_params(TrialId trial) {
  const TrialRecord& record = history_[trial];
  const bool is_replay = !config_.original_trials.empty();
  if ((!record.inherited && !is_replay) || config_.objective.returned ||
      record.state != TrialState::running || record.has_reported)
    return std::nullopt;
  Params all = record.params, supplied;
  for (const Parameter& parameter : config_.space) {
    if (find_named(all, parameter.name) || !parameter.active(all)) continue;
    if (is_replay && !parameter.guess) continue;  // A condition left it out.
    all.push_back({parameter.name, likeliest_value(parameter)});
  }
  std::vector<std::string> names;
  for (Value::Entry& entry : config_.space.with_derived(std::move(all))) {
    if (find_named(record.params, entry.name)) continue;
    names.push_back(entry.name);
    supplied.push_back(std::move(entry));
  }
  if (supplied.empty()) return std::nullopt;
  const int epoch = record.checkpoints.empty() ? 1 : record.checkpoints.back().epoch + 1;
  news_.push_back(fmt::format("trial {} began without {}, and now gets {}", trial, join(names),
                              first_line(to_toml({supplied}), 300)));
  emit_(Supplied{trial, std::move(supplied)});
  return fmt::format("{} from epoch {}", join(names), epoch);
}

}  // namespace hpsweep
