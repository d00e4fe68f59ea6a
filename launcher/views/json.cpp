#include "launcher/views/json.hpp"

#include "core/base/fields.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/views/amounts.hpp"
#include "launcher/views/json_values.hpp"
#include "launcher/views/summary.hpp"
#include "sweep/analysis/progress.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/history/sizes.hpp"

namespace hpsweep {
namespace {

std::string text_of(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json_of(const Value& value) {
  if (is_none(value)) return {};
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::same_as<T, Value::List>) {
          Json list = Json::array();
          for (const Value& item : held) list.push_back(json_of(item));
          return list;
        } else if constexpr (std::same_as<T, Value::Table>) {
          Json table = Json::object();
          for (const auto& [name, item] : held) table[name] = json_of(item);
          return table;
        } else {
          return Json(held);
        }
      },
      value.data);
}

Json best_json(const History& history, const std::optional<Winner>& won) {
  if (!won) return {};
  const TrialRecord& trial = history[won->trial];
  const Checkpoint* checkpoint = trial.scored_checkpoint();
  Json metrics = Json::object();
  for (const auto& [name, value] : scored_metrics(history, trial)) metrics[name] = value;
  return {{"trial", trial.id},
          {"score", or_null(won->score)},
          {"epochs", trial.epochs()},
          {"progress", trial.progress()},
          {"checkpoint", checkpoint ? Json(layout::checkpoint(checkpoint->file).string()) : Json()},
          {"params", json_of(Value{won->params})},
          {"metrics", metrics}};
}

Json budget_json(const SweepStatus& status) {
  if (!status.spent) return {};
  const auto& [unit, seconds] = *status.sweep.config.budget;
  return {{"unit", unit == Budget::Unit::gpus    ? "gpu-hours"
                   : unit == Budget::Unit::cores ? "core-hours"
                                                 : "hours"},
          {"total", seconds / 3600},
          {"spent", *status.spent / 3600}};
}

Json jobs_in_queue(const std::vector<slurm::ListedJob>& jobs) {
  Json list = Json::array();
  for (const slurm::ListedJob& job : jobs) {
    list.push_back({{"job", job.id},
                    {"reason", unless_empty(job.reason)},
                    {"start", unless_empty(job.start)}});
  }
  return list;
}

}  // namespace

std::string queued_json(const fs::path& directory, const std::vector<slurm::ListedJob>& jobs) {
  return text_of({{"directory", directory.string()},
                  {"state", jobs.empty() ? Json() : Json("queued")},
                  {"job", jobs.empty() ? Json() : Json(jobs.front().array)},
                  {"jobs", Json::array()},
                  {"queued", jobs_in_queue(jobs)}});
}

std::string unreadable_json(const fs::path& directory, const std::string& error) {
  return text_of({{"directory", directory.string()}, {"state", Json()}, {"error", error}});
}

std::string check_json(const slurm::Plan& plan) {
  Json findings = Json::array(), ranks = Json::array();
  for (const slurm::Finding& finding : plan.findings) {
    findings.push_back({{"code", finding.code},
                        {"severity", slurm::severity_name(finding.severity)},
                        {"message", finding.message},
                        {"remedy", finding.remedy}});
  }
  for (const slurm::RankPlan& rank : plan.ranks) {
    ranks.push_back({{"rank", rank.rank},
                     {"node", rank.node},
                     {"cpus", rank.cpus},
                     {"threads", rank.threads},
                     {"gpus", rank.gpus},
                     {"gpu_uuids", rank.gpu_uuids},
                     {"slot", rank.slots.empty() ? Json() : Json(rank.slots.front())},
                     {"slots", rank.slots}});
  }
  return text_of({{"findings", findings}, {"ranks", ranks}});
}

std::string status_json(const SweepStatus& status) {
  using enum TrialState;
  const auto& [config, history] = status.sweep;
  Json counts = Json::object(), failures = Json::array();
  for (const TrialState state : {running, paused, completed, stopped, failed}) {
    counts[std::string(state_name(state))] = history.trials().count(state);
  }
  for (const auto& [cause, trials] : group_failures(history))
    failures.push_back({{"cause", cause}, {"trials", trials}});
  Json findings = Json::array(), alive = Json::array();
  for (const auto& [code, message, remedy] : history.jobs().findings()) {
    findings.push_back(
        {{"code", code}, {"severity", "warning"}, {"message", message}, {"remedy", remedy}});
  }
  Json waiting = Json::array();
  for (const SizeWait& wait :
       size_waits(config.trial.sizing, history, sizes_on_offer(history.jobs())))
    waiting.push_back({{"ranks", wait.ranks}, {"trials", wait.trials}});
  Json versions = Json::array();
  for (const auto& [hash, commit, dirty] : history.jobs().code_versions())
    versions.push_back({{"version", hash}, {"commit", unless_empty(commit)}, {"dirty", dirty}});
  for (const auto& [trial, silent] : status.running) {
    alive.push_back({{"trial", trial},
                     {"slot", history[trial].slot},
                     {"ranks", history[trial].ranks},
                     {"epoch", history[trial].epochs() + 1},
                     {"progress", history[trial].progress()},
                     {"silent_seconds", silent},
                     {"gpu_percent", or_null(history[trial].gpu.percent())},
                     {"gpu_memory_mb", or_null(history[trial].gpu.memory_mb)}});
  }
  Json groups = Json::array();
  for (const auto& [values, trials, won] : group_results(config, history))
    groups.push_back({{"group", json_of({values})},
                      {"trials", trials.size()},
                      {"best", best_json(history, won)}});
  Json jobs = Json::array();
  std::set<std::string> nodes;
  for (const JobRecord& job : history.jobs().of_launch()) {
    const Joined& joined = job.joined;
    if (!job.left || !status.owner)
      nodes.insert(joined.allocation.nodes.begin(), joined.allocation.nodes.end());
    jobs.push_back({{"job", unless_empty(joined.job)},
                    {"array", unless_empty(joined.array)},
                    {"task", unless_empty(joined.task)},
                    {"state", job_state(status, job)},
                    {"reason", unless_empty(job.left ? word_for(job.left->reason) : "")},
                    {"leads", status.owner && !job.left && joined.name == history.jobs().leader()},
                    {"nodes", joined.allocation.nodes},
                    {"ranks", joined.ranks},
                    {"first_slot", joined.first_slot},
                    {"slots", joined.slots},
                    {"sizes", joined.sizes},
                    {"gpus", joined.allocation.gpus}});
  }
  return text_of(
      {{"name", config.name},
       {"directory", config.directory.string()},
       {"state", word_for(status.state)},
       {"reason", unless_empty(word_for(status.reason))},
       {"signal", unless_empty(status.signal)},
       {"error", unless_empty(status.error)},
       {"job", unless_empty(history.jobs().latest_leader().joined.job)},
       {"trials", or_null(expected_trials(config, history))},
       {"counts", counts},
       {"epochs_done", history.trials().epochs_done()},
       {"progress_done", total_progress(history)},
       {"progress_unit", config.objective.progress.name},
       {"budget", budget_json(status)},
       {"progress", history.jobs().progress()},
       {"best", best_json(history, winner(history, config.repeats))},
       {"groups", groups},
       {"failures", failures},
       {"nodes", nodes},
       {"jobs", jobs},
       {"queued", jobs_in_queue(status.queued)},
       {"running", alive},
       {"waiting", waiting},
       {"findings", findings},
       {"code", versions},
       {"gpu_percent", or_null(history.trials().gpu().percent())},
       {"gpu_memory_mb", or_null(history.trials().gpu().memory_mb)},
       {"busy_share", or_null(status.busy_share)},
       {"seconds_left", or_null(status.seconds_left)},
       {"seconds_to_deadline", or_null(status.seconds_to_deadline)},
       {"pareto", config.objective.others.empty() ? Json() : Json(history.pareto_front())}});
}

}  // namespace hpsweep
