#include "sweep/policy/schedule/forecasting.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/text.hpp"
#include "sweep/history/fair_order.hpp"

namespace hpsweep {

std::optional<double> Forecasting::share_at(TrialId trial, const Stretch& stretch) const {
  if (!sweep_->config.has_limit())
    return length_ > 0 ? std::optional(stretch.to / length_) : std::nullopt;
  const auto share =
      share_of_limit(sweep_->config, history()[trial].params, {stretch.trained, stretch.to});
  return share > 0 && std::isfinite(*share) ? share : std::nullopt;
}

bool Forecasting::leads_rung(TrialId trial, const Course& course) const {
  const std::set<Entry>& others = readings_[course.rungs_passed() - 1];
  return others.empty() || !(*others.begin() < Entry(course.readings.back(), trial));
}

// A stopped trial tells the searcher whether its configuration is feasible. That misleads if the
// constrained values move during a training, as an accuracy does.
bool Forecasting::can_foresee_constraints() const {
  return history().objective().constraints.empty() ||
         (!constraints_vary_ && history().trials().count(TrialState::completed) > 0);
}

bool Forecasting::is_on_front(const Course& course) const {
  const Losses& own = course.readings.back();
  // Whatever dominates it comes before it.
  for (const auto& [other, trial] : readings_[course.rungs_passed() - 1]) {
    if (!(other < own)) break;
    if (dominates(other, own)) return false;
  }
  return true;
}

// Whether it would be the sweep's best trial, or one of its front, if it were stopped now.
bool Forecasting::would_win(TrialId trial, const Ascent& ascent, double progress) const {
  if (ascent.course().readings.empty()) return false;
  if (!history().objective().others.empty()) return is_on_front(ascent.course());
  if (!scores_.empty() && *scores_.begin() < Entry(*ascent.losses(), trial)) return false;
  return history().objective().best_epoch || leads_rung(trial, ascent.course()) ||
         !is_beaten(history(), trial, progress, ascent.losses()->first);
}

// Such a trial could only become a best trial that is not fully trained. A run's first report says
// little of its pace, since the code has had to start.
bool Forecasting::outlasts_budget(TrialId trial, const Stretch& stretch, double share) const {
  const TrialRecord& record = history()[trial];
  if (!record.has_reported || history().trials().count(TrialState::completed) == 0) return false;
  const double trained = record.attempt_seconds() + stretch.seconds;
  const double last_step = 1 - record.progress() / stretch.to;
  // One slow epoch is no reason to stop it.
  const double whole = std::min(trained, stretch.seconds / std::max(last_step, 1e-9)) / share;
  constexpr double margin = 1.1;
  return margin * whole * (1 - share) > sweep_->seconds_left;
}

double Forecasting::promise_of(TrialId trial, const Course& course) const {
  if (course.rungs_passed() == rungs_.size()) return INFINITY;
  if (outlook_ && outlook_->rungs == rungs_)
    return outlook_->promise(history()[trial].offered(), course);
  return course.rungs_passed() > 1 || leads_rung(trial, course) ? INFINITY : 0;
}

// Once no trial is left to start, stopping one only makes its slot idle. So they all go on for as
// long as they are together worth the slots, and then all stop.
bool Forecasting::is_sweep_worth_waiting_for(TrialId trial, double promise) const {
  // A slot that waits is held to the end, whereas a new trial would mostly be stopped at once.
  constexpr double newcomers_for_a_slot = 8;
  const double needed = 1 + newcomers_for_a_slot * std::max(history().jobs().slots() - 1, 0);
  for (const TrialId other : history().trials().running()) {
    if (promise >= needed) break;
    if (other == trial || history()[other].told_to_end() ||
        history()[other].group != history()[trial].group)
      continue;
    promise += would_win(other, trials_[other].ascent, history()[other].progress())
                   ? INFINITY
                   : trials_[other].promise;
  }
  return promise >= needed;
}

Verdict Forecasting::judge(TrialId trial, const Stretch& stretch) const {
  const auto share = share_at(trial, stretch);
  if (!share || *share >= 1 || rungs_.empty() || stretch.to < grace_) return Verdict::proceed;
  const Trial& known = trials_[trial];
  Ascent ascent = known.ascent;
  const bool is_at_rung =
      ascent.advance(rungs_, *share, stretch.losses, history().objective().best_epoch);
  const bool is_ending = sweep_->trials_left() == 0;
  if (!is_at_rung && (!is_ending || ascent.course().readings.empty())) return Verdict::proceed;
  if (is_at_rung && !std::isfinite(stretch.losses.first)) return Verdict::stop;
  if (!can_foresee_constraints()) return Verdict::proceed;
  // One that has the best score already has it whether or not it is stopped.
  const bool has_best_score = !scores_.empty() && scores_.begin()->second == trial;
  if (is_at_rung && !has_best_score && outlasts_budget(trial, stretch, *share))
    return Verdict::stop;
  if (would_win(trial, ascent, stretch.to) || (known.is_unstoppable && !is_ending))
    return Verdict::proceed;
  const double promise = is_at_rung ? promise_of(trial, ascent.course()) : known.promise;
  const bool goes_on = is_ending ? is_sweep_worth_waiting_for(trial, promise) : promise >= 1;
  return goes_on ? Verdict::proceed : Verdict::stop;
}

double Forecasting::next_judged(TrialId trial) const {
  const Trial& known = trials_[trial];
  const std::size_t next = known.ascent.course().rungs_passed();
  // Progress and share are in proportion only where both count the reports.
  const bool counts_reports = history().objective().progress.kind == Progress::Kind::epochs &&
                              !history()[trial].is_measured();
  const auto epochs = max_epochs(sweep_->config, history()[trial].params);
  if (sweep_->trials_left() == 0 || next >= rungs_.size() || !counts_reports || !epochs) return 0;
  return rungs_[next] * *epochs * (1 - 1e-6);
}

void Forecasting::set_rungs(std::vector<double> rungs) {
  rungs_ = std::move(rungs);
  spent_.assign(rungs_.size(), 0);
  readings_.assign(rungs_.size(), {});
}

void Forecasting::set_score(TrialId trial, std::optional<Losses> score) {
  std::optional<Losses>& known = trials_[trial].score;
  if (known == score) return;
  if (known) scores_.erase({*known, trial});
  known = std::move(score);
  if (known) scores_.emplace(*known, trial);
}

bool Forecasting::advance(TrialId trial, double share, const Losses& losses) {
  Ascent& ascent = trials_[trial].ascent;
  const Course& course = ascent.course();
  const std::size_t before = course.rungs_passed();
  if (!ascent.advance(rungs_, share, losses, history().objective().best_epoch)) return false;
  for (std::size_t rung = before; rung < course.rungs_passed(); ++rung) {
    spent_[rung] += rungs_[rung] - (rung > 0 ? rungs_[rung - 1] : 0);
    if (rung >= course.first_rung)
      readings_[rung].emplace(course.readings[rung - course.first_rung], trial);
  }
  changed_.insert(trial);
  return true;
}

void Forecasting::observe(TrialId trial, const Stretch& stretch) {
  Trial& known = trials_[trial];
  if (!sweep_->config.has_limit() && stretch.to > 0)
    known.reports.emplace_back(stretch.to, stretch.losses);
  constexpr double more_than_noise = 0.25;  // Of a constraint's bound.
  const double violation = stretch.losses.violation;
  if (!known.first_violation && std::isfinite(violation)) known.first_violation = violation;
  if (std::isfinite(violation) && std::abs(violation - *known.first_violation) > more_than_noise)
    constraints_vary_ = true;
  const auto share = share_at(trial, stretch);
  if (!share) return;
  if (rungs_.empty()) set_rungs(ladder_for(*share));
  const double step = std::max(*share - known.ascent.share(), 0.0);
  audits_.count_training(step);
  starting_cost_.add(known.start, stretch.seconds, step);
  const bool is_at_rung = advance(trial, *share, stretch.losses);
  if (history().objective().best_epoch) set_score(trial, known.ascent.losses());
  if (is_at_rung) known.promise = promise_of(trial, known.ascent.course());
}

void Forecasting::created(TrialId trial, const Params& params) {
  trials_.resize(trial + 1);
  const bool is_repeat = !points_.insert(std::hash<std::string>()(to_json({params}))).second;
  // A repeat is a second chance. But an Optuna objective may have yet to ask for its values.
  // The number that was planned may have gone to another group's trial.
  const bool is_audit = !coming_audits_.empty() && *coming_audits_.begin() <= trial;
  if (is_audit) coming_audits_.erase(coming_audits_.begin());
  trials_[trial].is_unstoppable =
      is_audit || (is_repeat && sweep_->config.search.learns && !sweep_->config.space_grows);
  if (const auto audit = audits_.plan(trial, history().jobs().slots()))
    coming_audits_.insert(*audit);
}

void Forecasting::ended(const TrialRecord& trial) {
  Trial& known = trials_[trial.id];
  if (!trial.ended()) return;
  changed_.insert(trial.id);
  const bool is_whole = trial.state == TrialState::completed;
  const bool counts = is_whole || (!trial.is_lost() && history().objective().best_epoch);
  const bool has_reports_scale = !history().objective().returned;
  set_score(trial.id, !counts             ? std::nullopt
                      : has_reports_scale ? std::optional(history().ranking().losses(trial))
                                          : known.ascent.losses());
  const Course& course = known.ascent.course();
  for (std::size_t i = 0; trial.is_lost() && i < course.readings.size(); ++i)
    readings_[course.first_rung + i].erase({course.readings[i], trial.id});

  // Code that ends by itself shows how long a training is. A much longer one corrects that.
  if (!is_whole || known.reports.empty() || known.reports.back().first <= 1.5 * length_) return;
  length_ = known.reports.back().first;
  set_rungs(ladder_for(known.reports.front().first / length_));
  for (TrialId other = 0; other < std::ssize(trials_); ++other) {
    trials_[other].ascent = {};
    for (const auto& [progress, losses] : trials_[other].reports)
      advance(other, progress / length_, losses);
    if (history()[other].ended() && history()[other].group == trial.group) changed_.insert(other);
  }
}

void Forecasting::note(const Record& record) {
  if (const auto* creation = std::get_if<Created>(&record)) {
    created(creation->trial, creation->params);
  } else if (const auto* repeat = std::get_if<Repeated>(&record)) {
    created(repeat->trial, repeat->params);
  } else if (const auto* end = std::get_if<Ended>(&record)) {
    ended(history()[end->trial]);
  } else if (const auto* reopened = std::get_if<Reopened>(&record)) {
    changed_.insert(reopened->trial);
  } else if (const auto* change = std::get_if<Changed>(&record)) {
    for (const TrialId trial : change->going_on) {
      if (!history().objective().best_epoch) set_score(trial, std::nullopt);
    }
  }
}

Course Forecasting::course_of(TrialId trial) const {
  const TrialRecord& record = history()[trial];
  const Trial& known = trials_[trial];
  Course course = known.ascent.course();
  course.state = record.short_of_epochs ? TrialState::stopped : record.state;
  if (rungs_.empty()) return course;
  if (record.state == TrialState::failed || record.skipped)
    return {.state = TrialState::failed, .readings = {Losses(INFINITY)}};
  if (course.state != TrialState::completed || !known.score) return course;
  // Code that has ended early by itself keeps its score for the rest of the way.
  if (course.rungs_passed() == rungs_.size()) course.readings.pop_back();
  course.readings.resize(rungs_.size() - course.first_rung, *known.score);
  return course;
}

std::optional<CourseNews> Forecasting::take_news() {
  CourseNews news{
      rungs_, spent_, starting_cost_.value(), {}, {coming_audits_.begin(), coming_audits_.end()}};
  for (const TrialId trial : std::exchange(changed_, {})) news.courses[trial] = course_of(trial);
  return news;
}

}  // namespace hpsweep
