#include "sweep/history/trial_record.hpp"

#include <algorithm>
#include <array>

#include "core/base/value.hpp"

namespace hpsweep {

std::string_view state_name(TrialState state) {
  constexpr std::array names{"running", "paused", "completed", "stopped", "failed"};
  return names[static_cast<int>(state)];
}

std::optional<double> Row::value(int metric) const {
  const auto found = std::ranges::find(values, metric, &std::pair<int, double>::first);
  return found == values.end() ? std::nullopt : std::optional(found->second);
}

const Row* TrialRecord::row(int epoch) const {
  const auto found = std::ranges::lower_bound(rows, epoch, {}, &Row::epoch);
  return found != rows.end() && found->epoch == epoch ? &*found : nullptr;
}

const Checkpoint* TrialRecord::scored_checkpoint() const {
  const auto found = std::ranges::find_if(checkpoints, [&](const Checkpoint& checkpoint) {
    return checkpoint.epoch == score_epoch && !checkpoint.borrowed && !checkpoint.outdated;
  });
  return found == checkpoints.end() ? nullptr : &*found;
}

Params TrialRecord::offered() const {
  if (!proposed) return params;
  Params all = *proposed;
  for (const auto& [name, value] : params) set_named(all, name, value);
  return all;
}

void set_named(Params& params, const std::string& name, const Value& value) {
  if (Value* earlier = find_named(params, name)) {
    *earlier = value;
  } else {
    params.push_back({name, value});
  }
}

}  // namespace hpsweep
