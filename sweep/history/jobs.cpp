#include "sweep/history/jobs.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/config/sizing.hpp"

namespace hpsweep {

std::string job_label(const Joined& job) {
  if (!job.array.empty()) return fmt::format("job {}_{}", job.array, job.task);
  return job.job.empty() ? "the job on " + job.host : "job " + job.job;
}

std::string slots_text(const Joined& job) {
  return job.sizes.size() > 1 ? "slots of " + sizes_text(job.sizes) : count_of(job.slots, "slot");
}

void Jobs::add(const Joined& job) {
  constexpr int most_slots = 1 << 24;
  if (job.first_slot < 0 || job.slots < 0 || job.first_slot > most_slots ||
      job.slots > most_slots || !(job.capacity >= 0 && job.capacity <= most_slots) ||
      present_.contains(job.first_slot))
    fail("it gives a job invalid slot numbers");
  present_[job.first_slot] = static_cast<int>(jobs_.size());
  jobs_.push_back({job});
  count_held();
}

void Jobs::count_held() {
  held_ = {.time = present_.empty() ? 0.0 : 1.0};
  capacity_ = 0;
  for (const JobRecord* job : present()) {
    capacity_ += job->joined.capacity;
    held_.cores += job->joined.allocation.cores;
    held_.gpus += job->joined.allocation.gpus;
  }
}

void Jobs::end_all(Left left) {
  for (const auto& [slot, index] : std::exchange(present_, {})) {
    left.name = jobs_[index].joined.name;
    jobs_[index].left = left;
  }
  capacity_ = 0;
  held_ = {};
  awaits_name_ = false;
}

// A journal of format 1 tells no more of a job than this record and its Allocated.
void Jobs::on(const Launched& record) {
  end_all({.time = record.time, .state = JobEnd::dead});
  first_of_launch_ = jobs_.size();
  add({.time = record.time,
       .host = record.host,
       .job = record.job,
       .ranks = record.ranks,
       .slots = record.slots});
  leader_.clear();
  awaits_name_ = true;
  last_launch_ = record;
  latest_time_ = record.time;
  findings_.clear();
  stopping_.reset();
  closed_.reset();
}

void Jobs::on(const Allocated& record) {
  if (awaits_name_) jobs_.back().joined.allocation = record;
  count_held();
}

void Jobs::on(const Joined& record) {
  if (std::exchange(awaits_name_, false)) {
    end_all({});
    jobs_.pop_back();
    leader_ = record.name;
  }
  const Allocated& has = record.allocation;
  if (present_.empty()) startup_seconds_ += record.startup_seconds;
  used_.add({present_.empty() ? 1.0 : 0.0, 1.0 * has.cores, 1.0 * has.gpus},
            record.startup_seconds);
  add(record);
}

void Jobs::on(const Led& record) {
  leader_ = record.name;
  awaits_name_ = false;
  latest_time_ = record.time;
  closed_.reset();
}

void Jobs::on(const Left& record) {
  const JobRecord* job = find(record.name);
  if (!job) fail("it has a job leave that is not there");
  jobs_[present_.extract(job->joined.first_slot).mapped()].left = record;
  count_held();
  awaits_name_ = false;
}

void Jobs::on(const Closed& record) {
  end_all({record.time, "", record.state, record.reason, record.detail});
  closed_ = record;
}

void Jobs::on(const Stopping& record) {
  stopping_ = record;
  for (const auto& [slot, index] : present_) {
    if (!jobs_[index].stopping) jobs_[index].stopping = record;
  }
  // A failure may be the fault of one node, so a second task gets to try.
  std::map<std::string, int> tasks;
  for (const JobRecord& job : jobs_) {
    const std::string& array = job.joined.array;
    if (!array.empty() && (++tasks[array] > 1 || record.error.empty()))
      stopped_arrays_.try_emplace(array, record);
  }
}

void Jobs::on(const Versioned& record) {
  const int code = add_code_version(record.code);
  if (!jobs_.empty()) jobs_.back().code = code;
}

void Jobs::on(const Reported& /*record*/, const TrialRecord& trial) {
  if (trial.job >= 0 && !trial.has_reported) ++jobs_[trial.job].reporting_runs;
}

// A trial that crashed its job is no early failure: it is no longer running when it fails.
void Jobs::on(const Ended& record, const TrialRecord& trial) {
  if (trial.job >= 0 && record.state == TrialState::failed && trial.state == TrialState::running &&
      !trial.has_reported)
    jobs_[trial.job].early_failures.push_back(trial.id);
}

void Jobs::advance_clock(double time) {
  const double seconds = std::max(0.0, time - latest_time_);
  slot_seconds_ += capacity_ * seconds;
  used_.add(held_, seconds);
  latest_time_ = std::max(latest_time_, time);
}

void Jobs::count_progress(const TrialRecord& trial) {
  ++progress_;
  if (trial.job >= 0) ++jobs_[trial.job].progress;
}

int Jobs::add_code_version(const CodeVersion& code) {
  const auto index = std::ranges::find(code_versions_, code) - code_versions_.begin();
  if (index == std::ssize(code_versions_)) code_versions_.push_back(code);
  return static_cast<int>(index);
}

const Stopping* Jobs::stop_of(const std::string& array) const {
  const auto found = stopped_arrays_.find(array);
  return found == stopped_arrays_.end() ? nullptr : &found->second;
}

std::set<std::string> Jobs::open_arrays() const {
  std::set<std::string> arrays;
  for (const JobRecord& job : jobs_) {
    if (!job.joined.array.empty() && !stop_of(job.joined.array)) arrays.insert(job.joined.array);
  }
  return arrays;
}

std::vector<const JobRecord*> Jobs::present() const {
  std::vector<const JobRecord*> jobs;
  jobs.reserve(present_.size());
  for (const auto& [slot, index] : present_) jobs.push_back(&jobs_[index]);
  return jobs;
}

const JobRecord* Jobs::find(const std::string& name) const {
  for (const auto& [slot, index] : present_) {
    if (jobs_[index].joined.name == name) return &jobs_[index];
  }
  return nullptr;
}

const JobRecord& Jobs::latest_leader() const {
  const auto leads = [&](const JobRecord& job) { return job.joined.name == leader_; };
  const auto found = std::find_if(jobs_.rbegin(), jobs_.rend(), leads);
  return found == jobs_.rend() ? jobs_.back() : *found;
}

int Jobs::with_slot(int slot) const {
  const auto next = present_.upper_bound(slot);
  if (next == present_.begin()) return -1;
  const int index = std::prev(next)->second;
  return jobs_[index].has_slot(slot) ? index : -1;
}

int Jobs::first_free_slot(int count) const {
  int first = 0;
  for (const auto& [slot, index] : present_) {
    if (slot - first >= count) break;
    first = slot + std::max(jobs_[index].joined.slots, 1);
  }
  return first;
}

bool Jobs::knows_array(const std::string& array) const {
  return !array.empty() && std::ranges::any_of(jobs_, [&](const JobRecord& job) {
    return job.joined.array == array;
  });
}

}  // namespace hpsweep
