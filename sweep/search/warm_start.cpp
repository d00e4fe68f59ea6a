#include "sweep/search/warm_start.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "core/base/files.hpp"
#include "core/base/text.hpp"
#include "sweep/history/journal.hpp"

namespace hpsweep {
namespace {

const KeyPath digest_key{"search", "warm_trials"};

// The digest goes into every launch's record, so it is kept small.
constexpr std::size_t most_good_kept = 25, most_bad = 100, most_values = 20'000;

// A torn tail is passed over, so the sweep may still be running.
History read_history(const fs::path& directory, const Objective& objective) {
  const auto file = File::try_open(directory / "journal", O_RDONLY);
  if (!file) reject("has no journal to read ({})", std::generic_category().message(errno));
  History history(objective);
  JournalParser parser([&](const Record& record) { history.apply(record); });
  try {
    parser.feed(*file);
  } catch (const JournalDamage& damage) {
    reject("has a journal that is damaged at line {} ({})", damage.line, damage.what());
  } catch (const Error& error) {
    reject("cannot be read ({})", error.what());
  }
  return history;
}

Params searched_part(const Params& params, const Space& space) {
  Params part;
  for (const Parameter& parameter : space) {
    const Value* value = parameter.searched() ? find_named(params, parameter.name) : nullptr;
    if (value) part.push_back({parameter.name, *value});
  }
  return part;
}

bool within_ranges(const Params& params, const Space& space) {
  return std::ranges::all_of(space, [&](const Parameter& parameter) {
    const Value* value = parameter.searched() ? find_named(params, parameter.name) : nullptr;
    if (!value) return true;
    const auto* range = std::get_if<Range>(&parameter.domain);
    if (!range) return parameter.can_take(*value);
    return as_number(*value) >= range->low && as_number(*value) <= range->high;
  });
}

Value digest_of(const History& history, const Config& config) {
  std::vector<TrialId> scored = history.best(history.size());
  std::erase_if(scored, [&](TrialId trial) { return !history[trial].ended(); });
  if (scored.empty()) {
    const std::string given = first_line(join(history.metric_names()), 200);
    reject("has no finished trial with a score for {}{}", config.objective.metric,
           given.empty() ? "" : " (its metrics are " + given + ")");
  }
  const std::size_t room = most_values / std::max<std::size_t>(config.space.size(), 1) / 2;
  scored.resize(std::min({(scored.size() + 9) / 10, most_good_kept, room}));

  // A good trial beyond a range still tells which end to try. A bad one tells nothing.
  Value::List good, bad;
  bool shared = !config.searches();
  for (const TrialId trial : scored) {
    good.push_back({searched_part(history[trial].params, config.space)});
    shared = shared || !as<Params>(good.back())->empty();
  }
  if (!shared) reject("has none of the parameters that this sweep searches");
  std::vector<TrialId> others;
  for (TrialId trial = 0; trial < history.size(); ++trial) {
    if (history[trial].ended() && std::ranges::count(scored, trial) == 0 &&
        within_ranges(history[trial].params, config.space)) {
      others.push_back(trial);
    }
  }
  const std::size_t count = std::min({others.size(), most_bad, room});
  for (std::size_t i = 0; i < count; ++i) {
    bad.push_back({searched_part(history[others[i * others.size() / count]].params, config.space)});
  }
  return {Value::Table{{"good", {std::move(good)}}, {"bad", {std::move(bad)}}}};
}

// What this sweep's last launch took from a sweep of that name.
std::optional<Value> remembered_digest(const fs::path& source, const Config& config) {
  try {
    const auto launch = read_history(config.directory, config.objective).last_launch();
    if (!launch) return std::nullopt;
    const Document stored(launch->config, "the config in the journal");
    const Value *named = stored.find({"search", "warm_start"}), *digest = stored.find(digest_key);
    if (!named || !digest || fs::path(to_plain_text(*named)).filename() != source.filename()) {
      return std::nullopt;
    }
    return *digest;
  } catch (const Error&) {
    return std::nullopt;  // It has not run yet, or the resume will name the damage.
  }
}

// The source comes first, since a journal in this sweep's directory may be about to be set aside.
void take_digest(const Section& section, Document& document, const fs::path& source,
                 const Config& config) {
  std::error_code missing;
  if (source == config.directory || fs::equivalent(source, config.directory, missing)) {
    section.reject("warm_start",
                   "names this sweep's own directory; give the new sweep another sweep.directory");
  }
  try {
    document.put(digest_key, digest_of(read_history(source, config.objective), config));
  } catch (const Error& error) {
    if (auto digest = remembered_digest(source, config))
      document.put(digest_key, std::move(*digest));
    if (document.find(digest_key)) return;
    section.reject(
        "warm_start",
        fmt::format("names {}, which {}; name another sweep's directory, or remove the key",
                    source.string(), error.what()));
  }
}

std::vector<Params> listed(const Section& section, const Document& document, const char* group) {
  const Value* value = document.find({"search", "warm_trials", group});
  const auto* list = value ? as<Value::List>(*value) : nullptr;
  if (!list || !std::ranges::all_of(*list, as<Params>)) {
    section.reject("warm_trials", "is not as hpsweep wrote it; remove it");
  }
  std::vector<Params> trials;
  for (const Value& trial : *list) trials.push_back(*as<Params>(trial));
  return trials;
}

}  // namespace

WarmStart read_warm_start(Section& section, Document& document, const fs::path& base,
                          const Config& config) {
  const auto source = section.path("warm_start", base);
  if (!source) {
    if (document.find(digest_key))
      section.reject("warm_trials", "belongs to a warm_start; remove it too");
    return {};
  }
  // A resume compares the name alone, so that a project can move, and never the digest.
  section.note("warm_start", {source->filename().string()});
  if (!base.empty()) take_digest(section, document, *source, config);
  return {listed(section, document, "good"), listed(section, document, "bad")};
}

}  // namespace hpsweep
