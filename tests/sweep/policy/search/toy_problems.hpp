#pragma once

#include <algorithm>
#include <set>

#include "tests/sweep/policy/search/toy_sweep.hpp"

namespace hpsweep::toy {

constexpr const char* mixed = R"(
  epochs = 3
  optimizer = { choice = ["adam", "sgd", "lion"] }
  lr = { loguniform = [1e-5, 1] }
  width = { logint = [4, 1024] }
  batch = { choice = [16, 32, 64, 128] }
  dropout = { uniform = [0, 0.5], step = 0.1 }
  only = { int = [2, 2] }
  momentum = { uniform = [0, 1], when = { optimizer = "sgd" } })";

inline Outcome network(const Params& params) {
  const bool sgd = find_named(params, "momentum") != nullptr;
  return (sgd ? std::pow(number(params, "momentum") - 0.7, 2) : 1) +
         0.1 * std::pow(std::log10(number(params, "lr")) + 3, 2) +
         std::pow(std::log10(number(params, "width")) - 2, 2) + number(params, "dropout");
}

constexpr const char* optimizers = R"(
  optimizer = { choice = ["adam", "sgd", "lion"] }
  rate = { uniform = [0, 1] }
  decay = { uniform = [0, 1] })";

// Each optimizer has its own best rate. Only sgd gets below 0.05.
inline Outcome shifted_rate(const Params& params) {
  const std::string name = to_plain_text(*find_named(params, "optimizer"));
  const auto [best_rate, floor] = name == "sgd"    ? std::pair(0.85, 0.0)
                                  : name == "adam" ? std::pair(0.45, 0.05)
                                                   : std::pair(0.25, 0.1);
  return floor + std::log1p(20 * std::pow(number(params, "rate") - best_rate, 2)) +
         0.3 * std::pow(number(params, "decay") - 0.6, 2);
}

inline std::string axes(int count) {
  std::string params;
  for (int i = 0; i < count; ++i) params += fmt::format("x{} = {{ uniform = [-2, 2] }}\n", i);
  return params;
}

inline double median(const std::function<double(int seed)>& measure, int seeds = 7) {
  std::vector<double> values(seeds);
  for (int seed = 0; seed < seeds; ++seed) values[seed] = measure(seed);
  std::ranges::sort(values);
  return values[seeds / 2];
}

inline double share(const std::vector<Params>& trials, bool (*holds)(const Params&)) {
  return 1.0 * std::ranges::count_if(trials, holds) / trials.size();
}

inline bool on_the_right(const Params& params) { return number(params, "x") > 0.5; }

inline std::size_t distinct(const std::vector<Params>& trials) {
  std::set<std::string> texts;
  for (const Params& params : trials) texts.insert(to_json({params}));
  return texts.size();
}

}  // namespace hpsweep::toy
