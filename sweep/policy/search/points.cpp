#include "sweep/policy/search/points.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/config/declaration.hpp"
#include "sweep/policy/search/csv.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_csv_bytes = 64 << 20;

const Parameter* find_parameter(const Space& space, const std::string& name) {
  const auto found = std::ranges::find(space, name, &Parameter::name);
  return found == space.end() ? nullptr : &*found;
}

// It can follow "it", and is empty if the space allows the point.
std::string why_not_allowed(const Params& point, const Space& space) {
  const Params whole = space.with_derived(point);
  if (const Expression* requirement = space.unmet_requirement(whole))
    return fmt::format("breaks the requirement {}", first_line(requirement->text(), 100));
  const Parameter* undefined = space.undefined_in(whole);
  return undefined ? fmt::format("gives {} no finite value", undefined->name) : "";
}

// Keeps the searched parameters that are active, in the space's order.
Params checked(const GivenPoint& given, const Space& space, bool must_be_whole) {
  Params known, point;  // `known` has the constants too, which a `when` may name.
  std::vector<std::string> left_out;
  for (const Parameter& parameter : space) {
    const Value* value = find_named(given.params, parameter.name);
    if (!parameter.active(known)) {
      for (const Condition& condition : parameter.when) {
        if (std::ranges::count(left_out, condition.parent) == 0) continue;
        if (value) {
          reject("{}: {} depends on {}, which is not given; add it", given.place, parameter.name,
                 condition.parent);
        }
        left_out.push_back(parameter.name);
      }
      continue;
    }
    if (!value && parameter.searched()) {
      if (must_be_whole) {
        reject("{}: {} has no value; give it one, or make it a constant under [params]",
               given.place, parameter.name);
      }
      left_out.push_back(parameter.name);
      continue;
    }
    const auto own = value ? parameter.own_form(*value) : parameter.at(0);
    if (!own) {
      const std::string shown = first_line(to_toml(*value), 60);
      const bool is_ascii = std::ranges::all_of(shown, [](unsigned char c) { return c < 0x80; });
      reject("{0}: {1} is {2}, but [params] has {1} = {3}; change one of the two{4}", given.place,
             parameter.name, shown, first_line(to_toml(declaration(parameter)), 200),
             is_ascii ? ""
                      : ". If they look alike, their accents are encoded differently, so copy one "
                        "over the other");
    }
    known.push_back({parameter.name, *own});
    if (parameter.searched()) point.push_back(known.back());
  }
  if (space.allows(known) && (left_out.empty() || space.requirements.empty())) return point;
  const std::string why = why_not_allowed(completed_point(point, space, Random(0)), space);
  if (!why.empty()) reject("{}: it {}; change the point, or remove it", given.place, why);
  return point;
}

// Those that an Optuna objective is expected to ask for.
void add_undeclared(const Params& given, const Space& space, Params& point) {
  std::ranges::copy_if(given, std::back_inserter(point), [&](const Value::Entry& entry) {
    return !find_parameter(space, entry.name) &&
           std::ranges::count(space.derived, entry.name, &Parameter::name) == 0;
  });
}

void flatten(const Value::Table& table, const std::string& prefix, const Space& space,
             GivenPoint& point) {
  for (const auto& [key, value] : table) {
    const std::string name = prefix + key;
    if (find_named(point.params, name))
      reject("{}: {} is given twice; keep one", point.place, name);
    if (find_parameter(space, name)) {
      point.params.push_back({name, value});
    } else if (std::ranges::count(space.derived, name, &Parameter::name) > 0) {
      reject("{}: {} is derived from the other parameters; remove it", point.place, name);
    } else if (const auto* nested = as<Value::Table>(value)) {
      flatten(*nested, name + ".", space, point);
    } else {
      reject("{}: {} is not a parameter; add it to [params], or {}", point.place,
             first_line(name, 60), suggestion(name, parameter_names(space.parameters)));
    }
  }
}

std::vector<GivenPoint> inline_points(const Value::List& tables, const Space& space,
                                      bool space_grows) {
  std::vector<GivenPoint> points;
  for (const Value& table : tables) {
    points.push_back({fmt::format("point {}", points.size() + 1)});
    if (space_grows) {
      points.back().params = *as<Value::Table>(table);
    } else {
      flatten(*as<Value::Table>(table), "", space, points.back());
    }
  }
  return points;
}

std::string csv_bytes(const Section& section, const std::filesystem::path& file) {
  std::string bytes;
  const std::error_code error = section.reader().read(
      file, [&](std::string_view piece) { return bytes.append(piece).size() <= most_csv_bytes; });
  if (error) {
    section.reject("points", fmt::format("names {}, which cannot be read ({}); correct the path",
                                         file.string(), error.message()));
  }
  if (bytes.size() > most_csv_bytes) {
    section.reject("points", "names a file past the limit of 64 MiB; split it");
  }
  return bytes;
}

}  // namespace

std::vector<Params> read_points(Section& section, const std::filesystem::path& base,
                                const Space& space, bool must_be_whole, bool space_grows) {
  const Value* value = section.find("points");
  if (!value) return {};
  const auto* tables = as<Value::List>(*value);
  const bool in_file = as<std::string>(*value) && !base.empty();
  if (!in_file && !(tables && std::ranges::all_of(*tables, as<Value::Table>))) {
    section.reject_value("points", "a CSV file's name, or tables such as [{ lr = 0.01 }]");
  }
  const auto file = in_file ? *section.path("points", base) : std::filesystem::path();
  const std::string bytes = in_file ? csv_bytes(section, file) : "";
  const std::string source = in_file ? fmt::format("({}) ", file.string()) : "";

  std::vector<Params> points;
  try {
    for (const auto& given :
         in_file ? read_csv_points(bytes, space) : inline_points(*tables, space, space_grows)) {
      points.push_back(checked(given, space, must_be_whole));
      if (space_grows) add_undeclared(given.params, space, points.back());
    }
  } catch (const Error& error) {
    section.reject("points", source + "has a mistake at " + error.what());
  }
  if (in_file && points.empty())
    section.reject("points", source + "has no rows; add some below the header");

  Value::List stored;
  for (const Params& point : points) stored.push_back({point});
  if (to_toml({stored}).size() > Document::most_bytes) {
    section.reject("points", source + "is past the limit of 4 MiB of config; split it");
  }
  section.store("points", {std::move(stored)});
  return points;
}

std::optional<Params> guessed_point(const Document& document, const Space& space) {
  Params guesses;
  for (const Parameter& parameter : space) {
    if (parameter.guess) guesses.push_back({parameter.name, *parameter.guess});
  }
  if (guesses.empty()) return std::nullopt;
  const KeyPath first = path_of_parameter(guesses.front().name);
  // A guess also speaks for the parameters that make its own parameter active.
  for (auto parameter = space.parameters.rbegin(); parameter != space.parameters.rend();
       ++parameter) {
    if (!find_named(guesses, parameter->name)) continue;
    for (const auto& [name, values] : parameter->when) {
      const Parameter& parent = *find_parameter(space, name);
      if (parent.searched() && !find_named(guesses, name))
        guesses.push_back({name, parent.own_form(values.front()).value()});
    }
  }
  Params point;
  for (const Parameter& parameter : space) {
    if (!parameter.active(point)) continue;
    const Value* guess = find_named(guesses, parameter.name);
    point.push_back({parameter.name, guess ? *guess : likeliest_value(parameter)});
  }
  if (!space.allows(point)) point = completed_point(guesses, space, Random(0));
  if (const std::string why = why_not_allowed(point, space); !why.empty())
    document.reject_at(first, fmt::format("the guess {}; change it, or remove it", why));
  return point;
}

Value likeliest_value(const Parameter& parameter) {
  if (parameter.guess) return *parameter.guess;
  return parameter.from_unit(std::holds_alternative<Range>(parameter.domain) ? 0.5 : 0);
}

Params checked_point(const Value::Table& given, const Space& space, const std::string& place) {
  GivenPoint point{place};
  flatten(given, "", space, point);
  return checked(point, space, false);
}

Params completed_point(const Params& point, Space space, const Random& random) {
  return sample(pinned(std::move(space), point), random);
}

Params allowed_point_near(Params point, const Space& space, const Random& random) {
  std::erase_if(point, [&](const Value::Entry& entry) {
    const Parameter* parameter = find_parameter(space, entry.name);
    return parameter == nullptr || !parameter->searched();
  });
  constexpr int tries = 1000;
  Params whole = completed_point(point, space, random);
  for (int count = 0; count < 2 * tries && !why_not_allowed(whole, space).empty(); ++count)
    whole = completed_point(count < tries ? point : Params(), space, random.fork(count));
  return whole;
}

Params PointsFirst::whole_point(TrialId position) const {
  const Params& point = points_[position];
  Params whole = completed_point(point, space_, random_.fork(position));
  if (kind_ == Rest::draws) add_undeclared(point, space_, whole);
  if (kind_ != Rest::replay) return whole;
  std::erase_if(whole, [&](const Value::Entry& entry) {
    return find_parameter(space_, entry.name)->searched() && !find_named(point, entry.name);
  });
  return whole;
}

std::optional<Params> PointsFirst::suggest(TrialId trial) {
  const auto later_others = std::distance(others_.upper_bound(trial), others_.end());
  const auto wanted = static_cast<TrialId>(trial - (std::ssize(others_) - later_others));
  // With nothing to pass over, it can go straight there.
  if (earlier_.size() == 0) position_ = wanted;
  for (;; ++position_) {
    const bool is_given = position_ < std::ssize(points_);
    if (!is_given && kind_ != Rest::lists)
      return kind_ == Rest::draws ? rest_->suggest(trial) : std::nullopt;
    auto point = is_given ? points_[position_] : rest_->suggest(position_);
    if (!point) return std::nullopt;
    if (earlier_.take(*point)) {
      ++passed_over_;
    } else if (position_ - passed_over_ >= wanted) {
      return is_given ? whole_point(position_) : point;
    }
  }
}

void PointsFirst::observe(const TrialRecord& trial) {
  if ((trial.added || trial.inherited) && others_.insert(trial.id).second && trial.inherited)
    earlier_.add(trial.params);
  rest_->observe(trial);
}

}  // namespace hpsweep
