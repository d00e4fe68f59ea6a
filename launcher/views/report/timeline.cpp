#include "launcher/views/report/timeline.hpp"

#include "launcher/store/journal_file.hpp"

namespace hpsweep {

Timeline read_timeline(const fs::path& directory, const Objective& objective,
                       std::optional<double> now) {
  Timeline timeline;
  std::unordered_map<TrialId, std::size_t> open;
  double offset = 0, clock = 0;
  const auto close_all = [&](TrialState state) {
    for (const auto& [trial, index] : std::exchange(open, {})) {
      timeline.spans[index].to = clock;
      timeline.spans[index].state = state;
    }
    if (!timeline.launches.empty()) timeline.launches.back().to = clock;
  };
  const auto take = [&]<class Held>(const Held& record) {
    if constexpr (std::same_as<Held, Launched>) {
      close_all(TrialState::paused);
      offset = clock - record.time;
      timeline.launches.push_back({clock, clock, record.slots});
    }
    if constexpr (requires { record.time; }) clock = std::max(clock, record.time + offset);
    if constexpr (std::same_as<Held, Started>) {
      open[record.trial] = timeline.spans.size();
      timeline.spans.push_back({record.trial, record.slot, clock});
    } else if constexpr (std::same_as<Held, Reported>) {
      const double* value = find_named(record.metrics, objective.metric);
      if (value &&
          objective.loss(*value) <
              objective.loss(timeline.records.empty() ? NAN : timeline.records.back().second)) {
        timeline.records.emplace_back(clock, *value);
      }
    } else if constexpr (std::same_as<Held, Ended>) {
      if (const auto entry = open.extract(record.trial)) {
        timeline.spans[entry.mapped()].to = clock;
        timeline.spans[entry.mapped()].state =
            record.error.empty() ? record.state : TrialState::failed;
      }
    }
  };
  read_journal(directory, [&](const Record& record) { std::visit(take, record); });
  if (now) clock = std::max(clock, *now + offset);
  close_all(now ? TrialState::running : TrialState::paused);
  return timeline;
}

}  // namespace hpsweep
