#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "sweep/config/section.hpp"
#include "sweep/config/space.hpp"

// Keys whose number may be a formula of the parameters, as in ranks = { expr = "width // 256" }.
namespace hpsweep {

// Nothing unless the key is a table. `example` is a formula for the message about any other table.
std::optional<Expression> read_formula(Section& section, const std::string& key, const Space& space,
                                       std::string_view example);

// Nothing if the formula needs a parameter that the trial lacks.
std::optional<double> number_for(const Expression& formula, const Params& params);

// All that the formula gives in the space. It refuses a value that is not valid, and `wanted` then
// follows "make it".
std::set<double> values_of(const Section& section, const std::string& key,
                           const Expression& formula, const Space& space,
                           const std::function<bool(double)>& is_valid, std::string_view wanted);

}  // namespace hpsweep
