// Serves the searcher and the scheduler of the config in its argument over standard input and
// output, for searchers.py. Each request is answered with one line:
//   ask                          a new trial's number and parameters
//   report TRIAL EPOCH VALUE...  "proceed" or "end"; the values are those of m0, m1 and so on
//   clock                        the CPU seconds that the searcher has taken
#include <fmt/format.h>

#include <ctime>
#include <iostream>
#include <sstream>

#include "core/base/text.hpp"
#include "sweep/policy/schedule/scheduler.hpp"
#include "sweep/policy/search/searcher.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

class Driver {
 public:
  explicit Driver(Config config) : config_(std::move(config)) {}

  std::string answer(std::istringstream request) {
    std::string verb;
    request >> verb;
    if (verb == "ask") return ask();
    if (verb == "report") return report(request) ? "proceed" : "end";
    return fmt::format("{}", static_cast<double>(ticks_) / CLOCKS_PER_SEC);
  }

 private:
  std::string ask() {
    const TrialId trial = history_.size();
    ticks_ -= std::clock();
    const Params params = searcher_->suggest(trial).value();
    ticks_ += std::clock();
    history_.apply(Created{trial, params});
    history_.apply(Started{trial});
    observe(trial);
    return fmt::format("{} {}", trial, to_json({params}));
  }

  bool report(std::istringstream& request) {
    Reported report;
    request >> report.trial >> report.epoch;
    for (std::string value; request >> value;) {
      report.metrics.push_back(
          {fmt::format("m{}", report.metrics.size()), *parse_number<double>(value)});
    }
    const Losses losses =
        history_.ranking().losses_at_report(history_[report.trial], report.metrics);
    const bool last = report.epoch == config_.epochs;
    const bool stops =
        !last && scheduler_->judge(report.trial, {report.epoch, losses}) == Verdict::stop;
    scheduler_->observe(report.trial, {report.epoch, losses});
    history_.apply(report);
    if (!last && !stops) return true;
    history_.apply(
        Ended{.trial = report.trial, .state = last ? TrialState::completed : TrialState::stopped});
    observe(report.trial);
    return false;
  }

  void observe(TrialId trial) {
    ticks_ -= std::clock();
    searcher_->observe(history_[trial]);
    ticks_ += std::clock();
  }

  Config config_;
  History history_{config_.objective};
  std::unique_ptr<Searcher> searcher_ = config_.make_searcher();
  std::unique_ptr<Scheduler> scheduler_ = config_.make_scheduler();
  std::clock_t ticks_ = 0;
};

}  // namespace
}  // namespace hpsweep

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: search_driver CONFIG_TEXT\n";
    return 2;
  }
  hpsweep::Document document(argv[1], "the argument");
  hpsweep::Driver driver(hpsweep::read_config(document, "/benchmark.toml"));
  for (std::string request; std::getline(std::cin, request);) {
    std::cout << driver.answer(std::istringstream(request)) << '\n' << std::flush;
  }
}
