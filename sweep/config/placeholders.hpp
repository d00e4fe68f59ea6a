#pragma once

#include <functional>
#include <map>
#include <optional>

#include "sweep/config/space.hpp"

// The templates in a command, a wrapper, an environment and a working directory: {name}, {name!s},
// {name?flag}, {params}, {args}, {trial.attribute} and ${VARIABLE}. What is filled in is never
// expanded.
namespace hpsweep {

// What is wrong with the template, if anything, worded to follow "which".
std::optional<std::string> template_problem(std::string_view text, const Space& space);
// Whether it names a parameter or an attribute.
bool depends_on_trial(std::string_view text);
// Whether it has {trial.name}.
bool has_attribute(std::string_view text, std::string_view name);
// The names in its ${VARIABLE}s.
std::vector<std::string> variables_in(std::string_view text);
// The template that gives just this text.
std::string literal_template(std::string_view text);

struct PlaceholderValues {
  Params params;
  std::map<std::string, std::string> attributes;  // Without those that the trial lacks.
  std::function<std::string(const std::string&)> variable;
  bool has_args_parameter = false;  // Then {args} means that parameter, even if it is inactive.
};

// Nothing if it names an inactive parameter, or a flag that is off.
std::optional<std::string> fill(std::string_view text, const PlaceholderValues& placeholders);
// An option whose value is left out, as in "--momentum" "{momentum}", is left out with it.
std::vector<std::string> fill_all(const std::vector<std::string>& texts,
                                  const PlaceholderValues& placeholders);

}  // namespace hpsweep
