// Serves the searcher of the config in its argument over standard input and output, for compare.py:
// "ask" is answered with a trial's number and parameters, and "tell TRIAL LOSS" ends that trial.
#include <iostream>

#include "core/base/text.hpp"
#include "sweep/search/searcher.hpp"
#include "sweep/study/configure.hpp"

int main(int argc, char** argv) {
  using namespace hpsweep;
  if (argc != 2) {
    std::cerr << "usage: search_driver CONFIG_TEXT\n";
    return 2;
  }
  const auto searcher = read_stored_config(argv[1]).make_searcher();
  std::vector<TrialRecord> trials;
  for (std::string request; std::cin >> request;) {
    auto id = static_cast<TrialId>(trials.size());
    if (request == "ask") {
      trials.push_back({.id = id, .params = searcher->suggest(id).value()});
      std::cout << id << ' ' << to_json({trials.back().params}) << '\n' << std::flush;
    } else {
      std::string loss;
      std::cin >> id >> loss;
      trials.at(id).state = TrialState::completed;
      trials.at(id).score = parse_number<double>(loss);
    }
    searcher->observe(trials[id]);
  }
}
