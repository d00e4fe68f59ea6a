#include "launcher/views/report/page.hpp"

#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/views/json_values.hpp"
#include "launcher/views/report/timeline.hpp"
#include "launcher/views/status_text.hpp"
#include "launcher/views/summary.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/search/importance.hpp"
#include "sweep/study/replay.hpp"

#include <fcntl.h>

namespace hpsweep {
namespace {

// Past these the page would be slow, and no clearer.
constexpr std::size_t most_trials_shown = 20'000, most_metrics_shown = 12, most_params_shown = 30,
                      most_points = 1'000'000, most_spans = 100'000;

// Six digits keep the file small.
Json short_json(std::optional<double> number) {
  return number ? Json(parse_number<double>(fmt::format("{:.6g}", *number)).value_or(NAN)) : Json();
}

// The better half of the places goes to the best, and the rest to an even sample.
std::vector<TrialId> shown_trials(const History& history) {
  const std::vector<TrialId> best = history.best(most_trials_shown / 2);
  std::set<TrialId> shown(best.begin(), best.end());
  if (!history.objective().others.empty()) {
    const std::vector<TrialId> front = history.pareto_front();
    const std::size_t step = front.size() / (most_trials_shown / 10) + 1;
    for (std::size_t i = 0; i < front.size(); i += step) shown.insert(front[i]);
  }
  const auto count = static_cast<std::size_t>(history.size());
  const std::size_t stride = count <= most_trials_shown ? 1 : 2 * count / most_trials_shown + 1;
  for (std::size_t id = 0; id < count; id += stride) shown.insert(static_cast<TrialId>(id));
  return {shown.begin(), shown.end()};
}

class PageData {
 public:
  explicit PageData(const SweepStatus& status)
      : status_(status), config_(status.sweep.config), history_(status.sweep.history) {
    importances_ = parameter_importances(config_, history_);
    for (const Parameter& parameter : config_.space) {
      if (parameter.searched()) params_.push_back(&parameter);
    }
    if (params_.size() > most_params_shown) {
      std::ranges::stable_sort(params_, {}, [&](const Parameter* it) {
        return std::ranges::find(importances_, it->name, &ParameterImportance::parameter);
      });
      params_.resize(most_params_shown);
    }
    const auto& names = history_.metric_names();
    for (int i = 0; i < std::ssize(names); ++i)
      metrics_.insert(names[i] == config_.objective.metric ? metrics_.begin() : metrics_.end(), i);
    metrics_.resize(std::min(metrics_.size(), most_metrics_shown));
  }

  [[nodiscard]] Json json(const Timeline& timeline) const {
    Json data = json_of(status_);
    data["plan"] = plan_text(config_, history_);
    data["state_text"] = state_text(status_);
    data["metric"] = config_.objective.metric;
    data["maximize"] = config_.objective.maximize;
    data["goal"] = config_.objective.scalar() ? "" : goal_text(config_.objective);
    data["mean"] = config_.objective.mean;
    data["goals"] = 1 + config_.objective.others.size();
    data["other_metrics"] = other_metrics_;
    data["repeats"] = config_.repeats;
    data["begun"] = history_.size();
    data["replay"] = "hpsweep replay " + shell_quote(fs::canonical(config_.directory).string());
    data["metrics"] = Json::array();
    for (const int metric : metrics_) data["metrics"].push_back(history_.metric_names()[metric]);
    data["params"] = params();
    data["rows"] = trials(timeline);
    add_timeline(data, timeline);
    add_lineage(data);
    if (config_.changes_params) data["records"] = timeline.records;
    return data;
  }

 private:
  [[nodiscard]] Json params() const {
    Json list = Json::array();
    for (const Parameter* parameter : params_) {
      Json& entry = list.emplace_back(Json{{"name", parameter->name}});
      if (const auto* range = std::get_if<Range>(&parameter->domain)) {
        entry.update({{"low", range->low},
                      {"high", range->high},
                      {"log", range->log},
                      {"integer", range->integer}});
      } else {
        for (const Value& option : std::get<Choice>(parameter->domain).options)
          entry["options"].push_back(to_plain_text(option));
      }
      const auto measured =
          std::ranges::find(importances_, parameter->name, &ParameterImportance::parameter);
      if (measured == importances_.end()) continue;
      entry["importance"] = measured->importance;
      if (measured->edge != ParameterImportance::Edge::none)
        entry["edge"] = measured->edge == ParameterImportance::Edge::low ? "low" : "high";
    }
    return list;
  }

  // A number, or the index of a choice.
  [[nodiscard]] Json values_of(const Params& params) const {
    Json values = Json::array();
    for (const Parameter* parameter : params_) {
      const Value* value = find_named(params, parameter->name);
      const auto* choice = std::get_if<Choice>(&parameter->domain);
      values.push_back(
          !value   ? Json()
          : choice ? Json(std::ranges::find(choice->options, *value) - choice->options.begin())
                   : short_json(as_number(*value)));
    }
    return values;
  }

  [[nodiscard]] Json trials(const Timeline& timeline) const {
    std::unordered_map<TrialId, double> ends;
    for (const Timeline::Span& span : timeline.spans) ends[span.trial] = span.to;
    const std::vector<TrialId> shown = shown_trials(history_);
    const std::size_t most_rows =
        std::clamp<std::size_t>(most_points / (shown.size() * metrics_.size() + 1), 8, 1000);
    Json list = Json::array();
    for (const TrialId id : shown) {
      const TrialRecord& trial = history_[id];
      Json epochs = Json::array(), curves(metrics_.size(), Json::array());
      const std::size_t count = std::min(trial.rows.size(), most_rows);
      for (std::size_t i = 0; i < count; ++i) {
        const Row& row =
            trial.rows[i * (trial.rows.size() - 1) / std::max<std::size_t>(count - 1, 1)];
        epochs.push_back(row.epoch);
        for (std::size_t m = 0; m < metrics_.size(); ++m)
          curves[m].push_back(short_json(row.value(metrics_[m])));
      }
      Json other_scores = Json::array();
      for (const std::string& metric : other_metrics_) {
        const double* score = find_named(trial.other_scores, metric);
        other_scores.push_back(score ? short_json(*score) : Json());
      }
      list.push_back(
          {{"id", id},
           {"state", state_name(trial.state)},
           {"epochs", trial.epochs()},
           {"score", trial.state == TrialState::failed ? Json() : short_json(trial.score)},
           {"other_scores", std::move(other_scores)},
           {"infeasible", !history_.ranking().feasible(trial)},
           {"lacks_folds", history_.ranking().lacks_folds(trial)},
           {"seconds", short_json(trial.seconds)},
           {"end", short_json(ends[id])},
           {"error", trial.error},
           {"values", values_of(history_.params_at(trial, trial.score_epoch))},
           {"at", std::move(epochs)},
           {"curves", std::move(curves)}});
    }
    return list;
  }

  static void add_timeline(Json& data, const Timeline& timeline) {
    data["launches"] = data["spans"] = Json::array();
    for (const auto& [from, to, slots] : timeline.launches)
      data["launches"].push_back({{"from", from}, {"to", to}, {"slots", slots}});
    // In a large sweep, runs too short to see are drawn as one with those before them.
    const double least =
        timeline.spans.size() > most_spans ? timeline.launches.back().to / 2000 : 0;
    std::vector<Timeline::Span> spans;
    std::unordered_map<int, std::size_t> latest;
    for (const Timeline::Span& span : timeline.spans) {
      const bool joins =
          latest.contains(span.slot) && span.to - spans[latest[span.slot]].from < least;
      if (!joins) latest[span.slot] = spans.size();
      Timeline::Span& drawn = joins ? spans[latest[span.slot]] : spans.emplace_back(span);
      drawn.to = span.to;
      if (span.state == TrialState::failed) drawn.state = span.state;
    }
    Json& list = data["spans"];
    for (const auto& [trial, slot, from, to, state] : spans)
      list.push_back({trial, slot, short_json(from), short_json(to), state_name(state)});
  }

  void add_lineage(Json& data) const {
    Json copies = Json::array(), stages = Json::array();
    for (TrialId id = 0; id < history_.size(); ++id) {
      for (const int index : history_[id].copies) {
        const Copy& copy = *history_.copies()[index];
        if (copy.donor != id) copies.push_back({copy.donor, copy.donor_epoch, id, copy.epoch});
      }
    }
    if (const auto won = winner(history_, config_.repeats); won && !copies.empty()) {
      for (const Stage& stage : lineage(history_, won->trial)) {
        stages.push_back({{"trial", stage.trial},
                          {"from", stage.first_epoch - 1},
                          {"to", stage.last_epoch},
                          {"values", values_of(stage.params)}});
      }
    }
    data["copies"] = std::move(copies);
    data["stages"] = std::move(stages);
  }

  const SweepStatus& status_;
  const Config& config_;
  const History& history_;
  std::vector<std::string> other_metrics_ = config_.objective.other_metrics();
  std::vector<ParameterImportance> importances_;
  std::vector<const Parameter*> params_;
  std::vector<int> metrics_;
};

std::string page_file(std::string_view name) {
  const File file(module_directory() / "page" / name, O_RDONLY);
  return file.read(0, file.size());
}

// With no < in it, no text can end the script element that holds it.
std::string script_safe(const Json& data) {
  std::string text;
  for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace))
    c == '<' ? text += "\\u003c" : text += c;
  return text;
}

}  // namespace

std::string report_page(const fs::path& directory) {
  TimelineBuilder builder;
  const SweepStatus status = read_status(
      directory,
      [&](const Record& record, const History& history) { builder.take(record, history); });
  const Timeline timeline = builder.finish(status.owner ? std::optional(status.now) : std::nullopt);
  const std::string frame = page_file("index.html");
  std::string page;
  for (const std::string_view line : split(frame, '\n')) {
    page += line == "@data"         ? script_safe(PageData(status).json(timeline))
            : line.starts_with('@') ? page_file(line.substr(1))
                                    : std::string(line);
    page += '\n';
  }
  return page;
}

}  // namespace hpsweep
