#include "launcher/views/report/timeline.hpp"

#include <cmath>
#include <utility>

namespace hpsweep {

void TimelineBuilder::close_spans(TrialState state) {
  for (const auto& [trial, index] : std::exchange(open_spans_, {})) {
    timeline_.spans[index].to = clock_;
    timeline_.spans[index].state = state;
  }
  if (!timeline_.launches.empty()) timeline_.launches.back().to = clock_;
}

void TimelineBuilder::take(const Record& record, const History& history) {
  const Objective& objective = history.objective();
  if (const auto* launched = std::get_if<Launched>(&record)) {
    close_spans(TrialState::paused);
    offset_ = clock_ - launched->time;
    timeline_.launches.push_back({clock_, clock_, launched->slots});
  }
  if (const auto* led = std::get_if<Led>(&record)) offset_ = clock_ - led->time;
  const auto advance_clock = [&](const auto& held) {
    if constexpr (requires { held.time; }) clock_ = std::max(clock_, held.time + offset_);
  };
  std::visit(advance_clock, record);
  if (const auto* joined = std::get_if<Joined>(&record)) {
    int& slots = timeline_.launches.back().slots;
    slots = std::max(slots, joined->first_slot + joined->slots);
  } else if (std::holds_alternative<Left>(record)) {
    std::erase_if(open_spans_, [&](const auto& entry) {
      if (history[entry.first].state == TrialState::running) return false;
      timeline_.spans[entry.second].to = clock_;
      timeline_.spans[entry.second].state = TrialState::paused;
      return true;
    });
  } else if (const auto* adopted = std::get_if<Adopted>(&record)) {
    if (open_spans_.try_emplace(adopted->trial, timeline_.spans.size()).second)
      timeline_.spans.push_back({adopted->trial, adopted->slot, clock_});
  } else if (const auto* started = std::get_if<Started>(&record)) {
    open_spans_[started->trial] = timeline_.spans.size();
    timeline_.spans.push_back({started->trial, started->slot, clock_});
  } else if (const auto* report = std::get_if<Reported>(&record)) {
    const double* value = find_named(report->metrics, objective.metric);
    const double best = timeline_.records.empty() ? NAN : timeline_.records.back().second;
    if (value && objective.loss(*value) < objective.loss(best) &&
        history.ranking().losses_at_report(history[report->trial], report->metrics).violation == 0)
      timeline_.records.emplace_back(clock_, *value);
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
  return std::move(timeline_);
}

}  // namespace hpsweep
