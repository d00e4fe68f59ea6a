#include "sweep/history/migration.hpp"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>
#include <variant>

#include "core/base/fields.hpp"
#include "sweep/config/document.hpp"

namespace hpsweep {
namespace {

// Zeros for the fields that later formats have appended to a record.
std::string appended_fields(std::string_view tag, int format) {
  std::string zeros;
  if (format < 3 && tag == Saved::tag) zeros += "\t0\t0";
  if (format < 3 && (tag == Started::tag || tag == Joined::tag)) zeros += "\t0";
  if (format < 4 && (tag == Reported::tag || tag == Joined::tag || tag == Changed::tag))
    zeros += "\t0";
  if (format < 5 && (tag == Started::tag || tag == Joined::tag)) zeros += "\t0";
  if (tag == Released::tag) zeros += "\t0";
  return zeros;
}

}  // namespace

Record Migration::read(std::string_view body, int format) {
  const std::string_view tag = body.substr(0, body.find('\t'));
  auto record = decode<Record>(std::string(body) += appended_fields(tag, format));
  if (format >= 5) return record;
  // Up to format 4, no slots overlapped.
  if (auto* run = std::get_if<Started>(&record)) run->load = 1;
  if (auto* job = std::get_if<Joined>(&record)) job->capacity = job->slots;
  if (format >= 3) return record;
  std::visit(
      [this](auto& held) {
        if constexpr (requires { this->complete(held); }) complete(held);
      },
      record);
  return record;
}

void Migration::complete(Launched& launch) {
  const Document config(launch.config, "the config in the journal");
  const Value* ranks = config.find({"trial", "ranks"});
  const std::int64_t count = ranks ? as_integer(*ranks).value_or(1) : 1;
  trial_ranks_ = static_cast<int>(std::clamp<std::int64_t>(count, 1, std::max(launch.ranks, 1)));
  ranks_by_slot_.clear();

  // These formats had no trial.combine, and took only rank 0's reports.
  constexpr std::string_view table = "\n[trial]\n";
  const auto at = ('\n' + launch.config).find(table);
  if (at != std::string::npos) launch.config.insert(at + table.size() - 1, "combine = \"first\"\n");
}

// Only the config of the job that launched was stored. Another job's trial.ranks follows from its
// numbers of ranks and slots.
void Migration::complete(Joined& job) {
  const bool is_as_launched = job.slots < 1 || job.ranks / trial_ranks_ == job.slots;
  job.sizes = {is_as_launched ? trial_ranks_ : std::max(job.ranks / job.slots, 1)};
  std::erase_if(ranks_by_slot_, [&](const auto& entry) {
    return entry.first >= job.first_slot && std::int64_t{entry.first} - job.first_slot < job.slots;
  });
  ranks_by_slot_[job.first_slot] = job.sizes.front();
}

void Migration::complete(Started& run) const {
  const auto next = ranks_by_slot_.upper_bound(run.slot);
  run.ranks = next == ranks_by_slot_.begin() ? trial_ranks_ : std::prev(next)->second;
}

}  // namespace hpsweep
