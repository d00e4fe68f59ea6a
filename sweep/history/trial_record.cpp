#include "sweep/history/trial_record.hpp"

#include <algorithm>
#include <array>
#include <iterator>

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

void MetricSum::add(double value, int window) {
  latest = value;
  sum += value;
  ++count;
  if (window == 1) return;
  if (std::ssize(recent) == window) recent.erase(recent.begin());
  recent.push_back(value);
}

double MetricSum::current() const {
  if (recent.empty() || !std::isfinite(latest)) return latest;
  double total = 0, finite = 0;
  for (const double value : recent) {
    if (std::isfinite(value)) total += value, ++finite;
  }
  return total / finite;
}

const Row* TrialRecord::row(int epoch) const {
  const auto found = std::ranges::lower_bound(rows, epoch, {}, &Row::epoch);
  return found != rows.end() && found->epoch == epoch ? &*found : nullptr;
}

Extent TrialRecord::extent_at(int epoch) const {
  const auto later = std::ranges::upper_bound(rows, epoch, {}, &Row::epoch);
  const bool is_known = later != rows.begin() && std::prev(later)->is_measured();
  return is_known ? std::prev(later)->extent : Extent::counted(epoch);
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
