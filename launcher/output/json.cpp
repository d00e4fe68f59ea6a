#include "launcher/output/json.hpp"

#include <nlohmann/json.hpp>

#include "launcher/output/summary.hpp"
#include "launcher/store/layout.hpp"
#include "sweep/repeats.hpp"

namespace hpsweep {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json json_of(const Value& value) {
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

Json best_json(const Config& config, const History& history) {
  const auto won = winner(history, config.repeats);
  if (!won) return {};
  const TrialRecord& trial = history[won->trial];
  const Checkpoint* checkpoint = trial.scored_checkpoint();
  Json metrics = Json::object();
  for (const auto& [name, value] : history.latest_metrics(trial, trial.score_epoch))
    metrics[name] = value;
  return {{"trial", trial.id},
          {"score", or_null(won->score)},
          {"epochs", trial.epochs()},
          {"checkpoint", checkpoint ? Json(layout::checkpoint(checkpoint->file).string()) : Json()},
          {"params", json_of({won->params})},
          {"metrics", metrics}};
}

}  // namespace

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
                     {"slot", or_null(rank.slot)}});
  }
  return text_of({{"findings", findings}, {"ranks", ranks}});
}

std::string status_json(const SweepStatus& status) {
  using enum TrialState;
  const auto& [config, history] = status.sweep;
  Json counts = Json::object(), failures = Json::array();
  for (const TrialState state : {running, paused, completed, stopped, failed}) {
    counts[std::string(state_name(state))] = history.count(state);
  }
  for (const auto& [cause, trials] : group_failures(history))
    failures.push_back({{"cause", cause}, {"trials", trials}});
  return text_of({{"name", config.name},
                  {"state", status.state},
                  {"reason", unless_empty(status.reason)},
                  {"signal", unless_empty(status.signal)},
                  {"error", unless_empty(status.error)},
                  {"job", unless_empty(history.last_launch()->job)},
                  {"trials", config.all_trials()},
                  {"counts", counts},
                  {"epochs_done", history.epochs_done()},
                  {"progress", history.progress()},
                  {"best", best_json(config, history)},
                  {"failures", failures}});
}

}  // namespace hpsweep
