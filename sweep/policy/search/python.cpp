#include "sweep/policy/search/python.hpp"

#include <sstream>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

// After that many forbidden points in a row, the trial gets a random allowed one.
constexpr int most_asks = 32;

Value describe(const Parameter& parameter) {
  Value::Table when;
  for (const Condition& condition : parameter.when)
    when.push_back({condition.parent, {condition.values}});
  Value::Table fields{{"when", {std::move(when)}}};
  if (const auto* range = std::get_if<Range>(&parameter.domain)) {
    const auto own = [&](double x) {
      return range->integer ? Value{static_cast<std::int64_t>(x)} : Value{x};
    };
    const auto size = parameter.size();
    fields.insert(fields.end(), {{"low", own(range->low)},
                                 {"high", size ? parameter.at(*size - 1) : Value{range->high}},
                                 {"step", own(range->step)},
                                 {"log", {range->log}}});
  } else if (const auto* choice = std::get_if<Choice>(&parameter.domain)) {
    fields.push_back({"choice", {choice->options}});
  } else {
    fields.push_back({"constant", parameter.at(0)});
  }
  return {std::move(fields)};
}

}  // namespace

SearchProgram read_search_program(Section& section, Document& document,
                                  const std::filesystem::path& base, const Config& config) {
  const std::string written = section.text("python").value_or("");
  if (written.empty()) {
    section.reject("algorithm",
                   R"(is python, which needs a function; add python = "search.py:make")");
  }
  const std::size_t colon = std::min(written.rfind(':'), written.size() - 1);
  SearchProgram program{.function = std::string(trim(written.substr(colon + 1)))};
  if (colon == 0 || program.function.empty() ||
      program.function.find_first_of("/( ") != written.npos) {
    section.reject_value("python", R"(a file and a function in it, such as "search.py:make")");
  }
  section.store("python", {std::string(trim(written.substr(0, colon)))});
  const std::filesystem::path module = *section.path("python", base);
  program.module = module.string();
  section.store("python", {program.module + ":" + program.function});
  // A resume compares the name alone, so that a project can move.
  section.note("python", {module.filename().string() + ":" + program.function});
  if (!base.empty() && module.extension() == ".py" && !section.reader().is_file(module)) {
    section.reject("python",
                   fmt::format("names {}, which does not exist; correct the path", program.module));
  }

  // A resume may change these two, so they are read through a section whose notes are dropped.
  Section changeable(document, "search");
  program.timeout = changeable.duration("timeout");
  const std::string& of_trials = config.trial.entry.interpreter;
  program.interpreter = of_trials.empty() ? "python3" : of_trials;
  if (const auto given = changeable.text("interpreter")) {
    const bool is_path = given->find_first_of("/$~") != given->npos;
    program.interpreter = is_path ? changeable.path("interpreter", base)->string() : *given;
  }
  return program;
}

PythonSearch::PythonSearch(Learning learning, SearchProgram program)
    : learning_(std::move(learning)),
      program_(std::move(program)),
      cube_(learning_.space),
      tried_(cube_, learning_.may_repeat) {}

void PythonSearch::attach(const ProgramStarter& start) {
  exchange_ = start(program_);
  Value::Table space;
  for (const Parameter& parameter : cube_.space())
    space.push_back({parameter.name, describe(parameter)});
  Value::List maximize;
  for (const Goal& goal : learning_.ranking.objective().goals())
    maximize.push_back({goal.maximize});
  send("begin", {{"space", {std::move(space)}},
                 {"maximize", {std::move(maximize)}},
                 {"seed", {static_cast<std::int64_t>(learning_.seed)}}});
}

std::string PythonSearch::send(const char* verb, Value::Table fields) {
  if (!exchange_) fail("a Python searcher works only in a running sweep");
  return exchange_(to_json({Value::List{{std::string(verb)}, {std::move(fields)}}}));
}

// A number for each parameter: the value in a range, or else the index among the options.
Params PythonSearch::read_params(const std::string& answer) const {
  std::istringstream words(answer);
  Params params;
  for (const Parameter& parameter : cube_.space()) {
    double number = 0;
    words >> number;
    if (!parameter.active(params)) continue;
    Value value{number};
    if (!std::holds_alternative<Range>(parameter.domain)) {
      value = parameter.at(std::min(static_cast<std::uint64_t>(number), *parameter.size() - 1));
    } else if (parameter.size()) {
      value = parameter.from_unit(parameter.to_unit(value));  // The nearest step.
    }
    params.push_back({parameter.name, std::move(value)});
  }
  return params;
}

std::optional<Params> PythonSearch::suggest(TrialId trial) {
  Random random = Random(learning_.seed).fork("python").fork(trial);
  for (int asks = 0; asks < most_asks; ++asks) {
    const std::string answer = send("ask", {{"trial", {std::int64_t{trial}}}});
    if (answer == "none") return std::nullopt;
    Params params = read_params(answer);
    if (!cube_.space().allows(params)) {
      send("forbid", {{"trial", {std::int64_t{trial}}}});
    } else if (tried_.is_open(cube_.encode(params)) || tried_.first_open({}, random)) {
      return params;  // The searcher may repeat a point, so long as the space is not used up.
    } else {
      return std::nullopt;
    }
  }
  return tried_.first_open({}, random);
}

void PythonSearch::observe(const TrialRecord& trial) {
  // A trial from before a change may lack a parameter, and the user's code expects them all.
  for (const Parameter& parameter : cube_.space()) {
    if (parameter.active(trial.params) && parameter.searched() &&
        !find_named(trial.params, parameter.name))
      return;
  }
  Value::Table fields{{"trial", {std::int64_t{trial.id}}}, {"params", {trial.params}}};
  tried_.add(cube_.encode(trial.params));
  if (!trial.ended()) {
    send("start", std::move(fields));
    return;
  }
  const Standing standing = learning_.standing_of(trial);
  const Losses losses = learning_.ranking.losses(trial);
  Value::List scores, excess;
  for (const Goal& goal : learning_.ranking.objective().goals()) {
    const double loss = losses[scores.size()];
    scores.push_back({standing.failed || std::isinf(loss) ? NAN : goal.maximize ? -loss : loss});
  }
  for (const double amount : learning_.ranking.excess(trial)) excess.push_back({amount});
  fields.insert(fields.end(),
                {{"scores", {std::move(scores)}},
                 {"excess", {std::move(excess)}},
                 {"stopped_at", {std::int64_t{standing.shortfall > 0 ? trial.epochs() : 0}}}});
  send("end", std::move(fields));
}

}  // namespace hpsweep
