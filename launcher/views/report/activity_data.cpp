#include "launcher/views/report/activity_data.hpp"

#include "core/base/fields.hpp"
#include "launcher/views/report/compact_json.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t bin_count = 240, most_spans = 50'000, most_jobs = 1000, most_slot_rows = 256;

// What a 240th of the sweep's time adds up to.
struct Bin {
  double slot_seconds = 0, busy_seconds = 0;
  GpuUse gpu;
};

// Each is [slots, busy slots, GPU percent, GPU memory].
Json usage_data(const History& history, const Timeline& timeline) {
  Json list = Json::array();
  const double width = timeline.end / bin_count;
  if (width <= 0) return list;
  std::vector<Bin> bins(bin_count);
  const auto spread = [&](double from, double to, const auto& add) {
    for (auto i = static_cast<std::size_t>(from / width); i < bin_count && i * width < to; ++i) {
      const double seconds = std::min(to, (i + 1) * width) - std::max(from, i * width);
      if (seconds > 0) add(bins[i], seconds);
    }
  };
  for (std::size_t job = 0; job < timeline.jobs.size(); ++job) {
    const double slots = history.jobs().all()[job].joined.capacity;
    spread(timeline.jobs[job].from, timeline.jobs[job].to,
           [&](Bin& bin, double seconds) { bin.slot_seconds += slots * seconds; });
  }
  for (const Timeline::Span& span : timeline.spans)
    spread(span.from, span.to,
           [&](Bin& bin, double seconds) { bin.busy_seconds += span.load * seconds; });
  for (const Timeline::GpuSample& sample : timeline.gpu) {
    spread(sample.from, sample.to, [&](Bin& bin, double seconds) {
      const double part = seconds / (sample.to - sample.from);
      bin.gpu.add(
          {part * sample.use.seconds, part * sample.use.busy_seconds, sample.use.memory_mb});
    });
  }
  for (const Bin& bin : bins) {
    list.push_back({short_json(bin.slot_seconds / width), short_json(bin.busy_seconds / width),
                    short_json(bin.gpu.percent()), short_json(bin.gpu.memory_mb)});
  }
  return list;
}

// Each is [trial, slot, from, to, state]. In a large sweep, runs that are too short to see are
// drawn as one with those before them, and have no trial.
Json span_data(const Timeline& timeline, int slots, std::size_t most) {
  const double least = timeline.spans.size() > most ? 2 * timeline.end * slots / most : 0;
  std::vector<Timeline::Span> spans;
  std::unordered_map<int, std::size_t> latest;
  for (const Timeline::Span& span : timeline.spans) {
    if (span.slot >= slots) continue;
    const bool joins =
        latest.contains(span.slot) && span.to - spans[latest[span.slot]].from < least;
    if (!joins) latest[span.slot] = spans.size();
    Timeline::Span& drawn = joins ? spans[latest[span.slot]] : spans.emplace_back(span);
    drawn.to = span.to;
    if (joins) drawn.trial = -1;
    if (span.state == TrialState::failed) drawn.state = span.state;
  }
  Json list = Json::array();
  for (const auto& [trial, slot, from, to, state, load] : spans)
    list.push_back({trial, slot, short_json(from), short_json(to), state_name(state)});
  return list;
}

}  // namespace

Json activity_data(const History& history, const Timeline& timeline, std::size_t sweeps) {
  const auto& all = history.jobs().all();
  int slots = 0;
  for (const JobRecord& job : all)
    slots = std::max(slots, job.joined.first_slot + job.joined.slots);
  const int rows = std::min<int>(slots, most_slot_rows);
  Json jobs = Json::array();
  for (const std::size_t i : even_indices(all.size(), most_jobs)) {
    const Joined& job = all[i].joined;
    jobs.push_back({{"label", job_label(job)},
                    {"from", short_json(timeline.jobs[i].from)},
                    {"to", short_json(timeline.jobs[i].to)},
                    {"first_slot", job.first_slot},
                    {"slots", job.slots},
                    {"gpus", job.allocation.gpus},
                    {"nodes", cut_text(join(job.allocation.nodes), 100)},
                    {"state", all[i].left ? word_for(all[i].left->state) : ""},
                    {"reason", all[i].left ? word_for(all[i].left->reason) : ""}});
  }
  return {{"end", timeline.end},
          {"slots", slots},
          {"slots_shown", rows},
          {"job_count", all.size()},
          {"jobs", std::move(jobs)},
          {"usage", usage_data(history, timeline)},
          {"spans", span_data(timeline, rows, most_spans / sweeps)}};
}

}  // namespace hpsweep
