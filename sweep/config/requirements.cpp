#include "sweep/config/requirements.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "sweep/config/declaration.hpp"

namespace hpsweep {
namespace {

// Tries both ends of every range, and random points between them.
void refuse_undefined_values(const Document& document, const Space& space) {
  Random random(0);
  for (int attempt = 0; attempt < 200 && !space.derived.empty(); ++attempt) {
    Params params;
    for (const Parameter& parameter : space) {
      const double unit = attempt < 2 ? attempt : random.uniform();
      if (parameter.active(params)) params.push_back({parameter.name, parameter.from_unit(unit)});
    }
    params = space.with_derived(std::move(params));
    const Parameter* undefined = space.undefined_in(params);
    if (!undefined || space.unmet_requirement(params)) continue;
    const std::string value = to_toml(*find_named(params, undefined->name));
    const auto& inputs = std::get<Expression>(undefined->domain).inputs();
    std::erase_if(params,
                  [&](const auto& entry) { return std::ranges::count(inputs, entry.name) == 0; });
    document.reject_at(path_of_parameter(undefined->name),
                       fmt::format("params.{} is {} at {}; change the formula or the ranges, or "
                                   "rule that out with search.require",
                                   undefined->name, value, first_line(to_toml({params}), 200)));
  }
}

}  // namespace

void read_requirements(const Document& document, Section& search, Space& space) {
  const std::vector<Parameter> all = space.all();
  const auto describe = [&](const std::string& name) {
    return operand_of(*std::ranges::find(all, name, &Parameter::name));
  };
  for (const std::string& text : search.texts("require")) {
    try {
      if (space.requirements.emplace_back(text, parameter_names(all), describe).kind() !=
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
