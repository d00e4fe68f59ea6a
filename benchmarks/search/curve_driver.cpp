// Runs the real Study over a table of learning curves, in simulated time, for curves.py.
//
// Its input is the table: "ROWS EPOCHS AXES", then "NAME CELLS IS_CHOICE WEIGHT" for each axis,
// then for each row an epoch's cost, the coordinates and the losses. Sweeps follow, each as
// "WORKERS TARGET CAP CONFIG" and a zero byte. It answers each with a line of JSON.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>
#include <iostream>
#include <set>

#include "core/base/text.hpp"
#include "sweep/study/configure.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {
namespace {

// Costs and times are in full trainings of average cost.
constexpr double starting_cost = 0.01;

double read_number(std::istream& input) {
  std::string word;
  input >> word;
  return parse_number<double>(word).value();
}

class Table {
 public:
  struct Row {
    double epoch_cost = 0;
    std::vector<double> point, losses;
  };

  explicit Table(std::istream& input) {
    std::size_t rows = 0, epochs = 0, axes = 0;
    input >> rows >> epochs >> axes;
    axes_.resize(axes);
    for (Axis& axis : axes_) input >> axis.name >> axis.cells >> axis.is_choice >> axis.weight;
    rows_.resize(rows, {0, std::vector<double>(axes), std::vector<double>(epochs)});
    for (Row& row : rows_) {
      row.epoch_cost = read_number(input);
      for (double& x : row.point) x = read_number(input);
      for (double& loss : row.losses) loss = read_number(input);
    }
  }

  // The nearest row that the sweep has not had, so that a repeat brings new noise, as in life.
  const Row& take(const Params& params, std::vector<bool>& used) const {
    if (std::ranges::count(used, false) == 0) used.assign(rows_.size(), false);
    std::vector<double> distances(rows_.size());
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      const Axis& axis = axes_[i];
      double x = as_number(*find_named(params, axis.name)).value();
      if (axis.cells > 0) x = (x + 0.5) / axis.cells;
      for (std::size_t row = 0; row < rows_.size(); ++row) {
        double gap = std::abs(rows_[row].point[i] - x);
        gap = !axis.is_choice ? gap * axis.weight : gap > 0.01 ? 0.15 : 0;
        distances[row] += used[row] ? INFINITY : gap * gap;
      }
    }
    const auto nearest = std::ranges::min_element(distances) - distances.begin();
    used[nearest] = true;
    return rows_[nearest];
  }

 private:
  struct Axis {
    std::string name;
    int cells = 0;
    bool is_choice = false;
    double weight = 1;
  };

  std::vector<Axis> axes_;
  std::vector<Row> rows_;
};

class Sweep {
 public:
  Sweep(const Table& table, Config config, int workers)
      : table_(table), study_(std::move(config)), free_since_(workers, 0.0) {
    study_.launch({.slots = workers});
  }

  // Until a loss is at the target, the cost is at the cap, or the sweep has ended.
  std::string run(double target, double cap) {
    const auto workers = static_cast<double>(free_since_.size());
    for (fill_slots(); !epochs_.empty() && best_ > target; fill_slots()) {
      if (epochs_.begin()->end * workers > cap) break;
      finish(epochs_.extract(epochs_.begin()).value());
    }
    double tail = 0;
    for (const auto& since : free_since_) tail += now_ - since.value_or(now_);
    std::ranges::sort(decisions_);
    const std::vector<TrialId> best = study_.history().best(1);
    return fmt::format(
        R"({{"records": [{}], "trials": {}, "time": {}, "tail": {}, "best_completed": {}, )"
        R"("median_decision": {}, "slowest_decision": {}}})",
        fmt::join(records_, ", "), study_.history().size(), now_, tail / workers / now_,
        !best.empty() && study_.history()[best[0]].state == TrialState::completed,
        decisions_[decisions_.size() / 2], decisions_.back());
  }

 private:
  struct Epoch {
    double end = 0;
    TrialId trial = 0;
    int number = 0, slot = 0;
    const Table::Row* row = nullptr;
    auto operator<=>(const Epoch&) const = default;
  };

  // The search service answers at once.
  void search() {
    const auto request = study_.new_trials().take_search_request();
    if (!request) return;
    const std::clock_t began = std::clock();
    study_.new_trials().suggested(serve(*searcher_, *request));
    decisions_.push_back(static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC);
  }

  void fill_slots() {
    if (const auto& budget = study_.config().budget)
      study_.set_seconds_left(budget->seconds - now_);
    for (int slot = 0; slot < std::ssize(free_since_); ++slot) {
      if (!free_since_[slot]) continue;
      study_.new_trials().request_suggestions(1);
      search();
      const auto work = study_.next({slot}, now_);
      if (!work) break;
      const Table::Row& row = table_.take(work->params, used_);
      epochs_.insert({now_ + starting_cost + row.epoch_cost, work->trial, 1, slot, &row});
      free_since_[slot].reset();
    }
    search();
    study_.take_records();
  }

  void finish(Epoch epoch) {
    now_ = epoch.end;
    const double loss = epoch.row->losses[epoch.number - 1], cost = epoch.row->epoch_cost;
    if (loss < best_) {
      best_ = loss;
      records_.push_back(
          fmt::format("[{}, {}]", now_ * static_cast<double>(free_since_.size()), loss));
    }
    const auto& budget = study_.config().budget;
    if (budget && now_ + cost > budget->seconds) study_.ask_to_stop(epoch.trial);
    const double seconds = cost + (epoch.number == 1 ? starting_cost : 0);
    const EpochReport report{
        epoch.number, seconds, {{"loss", loss}}, epoch.number == study_.config().epochs};
    if (study_.report(epoch.trial, report, TimeLeft::plenty, now_).verdict == Verdict::proceed) {
      epochs_.insert({now_ + cost, epoch.trial, epoch.number + 1, epoch.slot, epoch.row});
    } else {
      study_.returned(epoch.trial, now_);
      free_since_[epoch.slot] = now_;
    }
  }

  const Table& table_;
  Study study_;
  std::unique_ptr<Searcher> searcher_ = study_.config().make_searcher();
  std::vector<std::optional<double>> free_since_;  // By slot.
  std::set<Epoch> epochs_;                         // Those under way.
  std::vector<bool> used_;
  double now_ = 0, best_ = INFINITY;
  std::vector<std::string> records_;  // The cost so far, and each new best loss.
  std::vector<double> decisions_;     // Their CPU seconds.
};

}  // namespace
}  // namespace hpsweep

int main() {
  using namespace hpsweep;  // NOLINT(google-build-using-namespace)
  std::ios::sync_with_stdio(false);
  const Table table(std::cin);
  for (int workers = 0; std::cin >> workers;) {
    const double target = read_number(std::cin), cap = read_number(std::cin);
    std::string text;
    std::getline(std::cin, text, '\0');
    Document document(text, "the input");
    std::cout << Sweep(table, read_config(document, "/benchmark.toml"), workers).run(target, cap)
              << '\n';
  }
}
