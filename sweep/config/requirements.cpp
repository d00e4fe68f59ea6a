#include "sweep/config/requirements.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "sweep/config/declaration.hpp"

namespace hpsweep {
namespace {

void refuse_undefined_values(const Document& document, const Space& space) {
  if (space.derived.empty()) return;
  for (Params& params : probes_of(space)) {
    const Parameter* undefined = space.undefined_in(params);
    if (!undefined || space.unmet_requirement(params)) continue;
    const std::string value = to_toml(*find_named(params, undefined->name));
    keep_inputs(params, std::get<Expression>(undefined->domain));
    document.reject_at(path_of_parameter(undefined->name),
                       fmt::format("params.{} is {} at {}; change the formula or the ranges, or "
                                   "rule that out with search.require",
                                   undefined->name, value, first_line(to_toml({params}), 200)));
  }
}

}  // namespace

void read_requirements(const Document& document, Section& search, Space& space) {
  for (const std::string& text : search.texts("require")) {
    try {
      if (space.requirements.emplace_back(formula_over(space, text)).kind() !=
          Expression::Kind::flag)
        throw Expression::Mistake(
            "is not a condition; compare it with something, as in a % b == 0");
    } catch (const Expression::Mistake& mistake) {
      document.reject_at({"search", "require", text},
                         fmt::format("search.require has {}, which {}",
                                     first_line(to_toml({text}), 100), mistake.what()));
    }
  }
  refuse_undefined_values(document, space);
}

}  // namespace hpsweep
