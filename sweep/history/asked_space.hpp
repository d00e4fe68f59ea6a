#pragma once

#include <memory>
#include <unordered_map>

#include "sweep/config/space.hpp"
#include "sweep/history/records.hpp"

namespace hpsweep {

// Whether it describes at least one value, within the limits that [params] has too.
bool is_sound(const Distribution& distribution);

// The parameters that the trials of an Optuna objective have asked for. Which trials ask for a
// parameter is inferred from the trials that have ended, and stated as its `when`. A wrong
// inference costs little: a trial draws a value that it was not given, and corrects the inference.
class AskedSpace {
 public:
  static constexpr std::size_t most_parameters = 1000;

  // `code` rises when the trials' code is edited. The same code may ask with several ranges, and
  // the parameter then spans them all. Edited code starts afresh.
  void ask(const std::string& name, const Distribution& distribution, int code);
  // All that one trial has asked for.
  void learn(const Params& asked);

  // A parameter comes after those that its `when` names.
  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  // Rises whenever parameters() changes.
  [[nodiscard]] int version() const { return version_; }

 private:
  struct ParameterState {
    int code = 0;
    bool unexplained = false;  // Some trials do not ask for it, and no `when` says which.
  };

  struct AskedValues {
    Params params;
    std::vector<const Value*> columns;  // Into `params`, in the order of parameters().
  };

  [[nodiscard]] std::vector<const Value*> by_column(const Params& asked) const;
  void infer_conditions(std::size_t child);

  std::vector<Parameter> parameters_;
  std::vector<ParameterState> states_;
  std::unordered_map<std::string, std::size_t> index_;
  std::vector<std::shared_ptr<const AskedValues>> examples_;
  int code_ = -1, version_ = 0;
};

}  // namespace hpsweep
