#include "launcher/views/report/timeline.hpp"

#include <cmath>
#include <utility>

namespace hpsweep {

void TimelineBuilder::open_span(const TrialRecord& trial) {
  open_spans_[trial.id] = latest_spans_[trial.id] = timeline_.spans.size();
  timeline_.spans.push_back(
      {trial.id, trial.slot, clock_, clock_, TrialState::running, trial.load});
}

void TimelineBuilder::close_spans(TrialState state) {
  for (const auto& [trial, index] : std::exchange(open_spans_, {})) {
    timeline_.spans[index].to = clock_;
    timeline_.spans[index].state = state;
  }
}

void TimelineBuilder::follow_jobs(const Jobs& jobs) {
  while (timeline_.jobs.size() < jobs.all().size()) {
    present_jobs_.push_back(timeline_.jobs.size());
    timeline_.jobs.push_back({clock_});
  }
  for (const std::size_t job : present_jobs_) timeline_.jobs[job].to = clock_;
  std::erase_if(present_jobs_, [&](std::size_t job) { return jobs.all()[job].left.has_value(); });
}

// The journal's GPU records have no times, so those of a run share out its span by their lengths.
void TimelineBuilder::place_gpu_samples() {
  for (const auto& [index, uses] : gpu_) {
    const Timeline::Span& span = timeline_.spans[index];
    const auto length = [](const GpuUse& use) { return std::max(use.seconds, 1e-3); };
    double total = 0, from = span.from;
    for (const GpuUse& use : uses) total += length(use);
    for (const GpuUse& use : uses) {
      const double to = from + (span.to - span.from) * length(use) / total;
      timeline_.gpu.push_back({std::exchange(from, to), to, use});
    }
  }
}

void TimelineBuilder::take(const Record& record, const History& history) {
  const Objective& objective = history.objective();
  if (const auto* launched = std::get_if<Launched>(&record)) {
    close_spans(TrialState::paused);
    offset_ = clock_ - launched->time;
  }
  if (const auto* led = std::get_if<Led>(&record)) offset_ = clock_ - led->time;
  const auto advance_clock = [&](const auto& held) {
    if constexpr (requires { held.time; }) clock_ = std::max(clock_, held.time + offset_);
  };
  std::visit(advance_clock, record);
  latest_spans_.resize(history.size(), SIZE_MAX);
  if (std::holds_alternative<Launched>(record) || std::holds_alternative<Joined>(record) ||
      std::holds_alternative<Left>(record) || std::holds_alternative<Closed>(record))
    follow_jobs(history.jobs());
  if (const auto* used = std::get_if<GpuUsed>(&record)) {
    if (latest_spans_[used->trial] != SIZE_MAX)
      gpu_[latest_spans_[used->trial]].push_back(used->use);
  } else if (std::holds_alternative<Left>(record)) {
    std::erase_if(open_spans_, [&](const auto& entry) {
      if (history[entry.first].state == TrialState::running) return false;
      timeline_.spans[entry.second].to = clock_;
      timeline_.spans[entry.second].state = TrialState::paused;
      return true;
    });
  } else if (const auto* adopted = std::get_if<Adopted>(&record)) {
    if (!open_spans_.contains(adopted->trial)) open_span(history[adopted->trial]);
  } else if (const auto* started = std::get_if<Started>(&record)) {
    open_span(history[started->trial]);
  } else if (const auto* report = std::get_if<Reported>(&record)) {
    const std::vector<Row>& rows = history[report->trial].rows;
    // The mean of a window that is not yet full may be luck.
    const auto value = std::ssize(rows) < objective.window ? std::nullopt : rows.back().judged;
    const double best = timeline_.best_reports.empty() ? NAN : timeline_.best_reports.back().score;
    epoch_seconds_ += report->seconds;
    if (value && objective.loss(*value) < objective.loss(best) &&
        history.ranking().losses_at_report(history[report->trial], report->metrics).violation == 0)
      timeline_.best_reports.push_back({clock_, history.size(), epoch_seconds_, *value});
  } else if (const auto* ended = std::get_if<Ended>(&record)) {
    if (const auto entry = open_spans_.extract(ended->trial)) {
      Timeline::Span& span = timeline_.spans[entry.mapped()];
      span.to = clock_;
      span.state = ended->error.empty() ? ended->state : TrialState::failed;
    }
  }
}

Timeline TimelineBuilder::finish(std::optional<double> now) {
  if (now) clock_ = std::max(clock_, *now + offset_);
  close_spans(now ? TrialState::running : TrialState::paused);
  for (const std::size_t job : present_jobs_) timeline_.jobs[job].to = clock_;
  place_gpu_samples();
  timeline_.end = clock_;
  timeline_.ends.resize(latest_spans_.size(), clock_);
  for (const Timeline::Span& span : timeline_.spans) timeline_.ends[span.trial] = span.to;
  return std::move(timeline_);
}

}  // namespace hpsweep
