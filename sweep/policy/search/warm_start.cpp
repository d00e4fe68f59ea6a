#include "sweep/policy/search/warm_start.hpp"

#include <algorithm>
#include <filesystem>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/history/journal.hpp"

namespace hpsweep {
namespace {

const KeyPath sources_key{"search", "warm_start"}, digest_key{"search", "warm_trials"};

// The digest goes into every launch's record, so it is kept small.
constexpr std::size_t most_good_kept = 25, most_bad = 100, most_values = 20'000;

// A torn tail is passed over, so the sweep may still be running.
History read_history(const Reader& reader, const std::filesystem::path& directory,
                     const Objective& objective) {
  History history(objective);
  JournalParser parser([&](const Record& record) { history.apply(record); });
  std::error_code unreadable;
  try {
    unreadable = reader.read(directory / "journal", [&](std::string_view piece) {
      parser.feed(piece);
      return true;
    });
  } catch (const JournalDamage& damage) {
    reject("has a journal that is damaged at line {} ({})", damage.line, damage.what());
  } catch (const Error& error) {
    reject("cannot be read ({})", error.what());
  }
  if (unreadable) reject("has no journal to read ({})", unreadable.message());
  return history;
}

Params searched_part(const Params& params, const Config& config) {
  const Space& space = config.space;
  Params part;
  // Any parameter that is not declared may come to be searched.
  std::ranges::copy_if(params, std::back_inserter(part), [&](const Value::Entry& entry) {
    return config.space_grows && std::ranges::count(space, entry.name, &Parameter::name) == 0;
  });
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

struct Digest {
  Value::List good, bad;
};

// Each of the `sources` sweeps gets an equal share of the room.
Digest digest_of(const History& history, const Config& config, std::size_t sources) {
  std::vector<TrialId> scored = history.best(history.size());
  std::erase_if(scored, [&](TrialId trial) { return !history[trial].ended(); });
  if (scored.empty()) {
    const std::string given = first_line(join(history.scores().metric_names()), 200);
    reject("has no finished trial with a score for {}{}", config.objective.metric,
           given.empty() ? "" : " (its metrics are " + given + ")");
  }
  const auto share = [&](std::size_t most) {
    const std::size_t values =
        std::max({config.space.size(), history[scored[0]].params.size(), std::size_t{1}});
    return (std::min(most, most_values / values / 2) + sources - 1) / sources;
  };
  scored.resize(std::min((scored.size() + 9) / 10, share(most_good_kept)));

  // A good trial beyond a range still tells which end to try. A bad one tells nothing.
  Value::List good, bad;
  bool shared = !config.searches();
  for (const TrialId trial : scored) {
    good.push_back({searched_part(history[trial].params, config)});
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
  const std::size_t count = std::min(others.size(), share(most_bad));
  for (std::size_t i = 0; i < count; ++i) {
    bad.push_back({searched_part(history[others[i * others.size() / count]].params, config)});
  }
  return {std::move(good), std::move(bad)};
}

// Scores of different sweeps do not compare, so each sweep's best comes before any second best.
Value merged(const std::vector<Digest>& digests) {
  Value::List good, bad;
  for (std::size_t rank = 0; rank < most_good_kept; ++rank) {
    for (const Digest& digest : digests) {
      if (rank < digest.good.size()) good.push_back(digest.good[rank]);
    }
  }
  for (const Digest& digest : digests) bad.insert(bad.end(), digest.bad.begin(), digest.bad.end());
  return {Value::Table{{"good", {std::move(good)}}, {"bad", {std::move(bad)}}}};
}

// A resume compares the names alone, so that a project can move. A list of one is its item.
Value names_of_sources(const Value& paths) {
  Value::List names;
  for (const Value& path : as<Value::List>(paths) ? *as<Value::List>(paths) : Value::List{paths})
    names.push_back({std::filesystem::path(to_plain_text(path)).filename().string()});
  return names.size() == 1 ? names[0] : Value{names};
}

// What this sweep's last launch took from sweeps of the same names.
std::optional<Value> remembered_digest(const Document& document, const Config& config) {
  try {
    const auto launch =
        read_history(document.reader(), config.directory, config.objective).jobs().last_launch();
    if (!launch) return std::nullopt;
    const Document stored(launch->config, "the config in the journal");
    const Value *named = stored.find(sources_key), *digest = stored.find(digest_key);
    if (!named || !digest ||
        names_of_sources(*named) != names_of_sources(*document.find(sources_key))) {
      return std::nullopt;
    }
    return *digest;
  } catch (const Error&) {
    return std::nullopt;  // It has not run yet, or the resume will name the damage.
  }
}

// The sources come first, since a journal in this sweep's directory may be about to be set aside.
void take_digest(const Section& section, Document& document,
                 const std::vector<std::filesystem::path>& sources, const Config& config) {
  std::vector<Digest> digests;
  for (const std::filesystem::path& source : sources) {
    if (document.reader().is_same(source, config.directory)) {
      section.reject(
          "warm_start",
          "names this sweep's own directory; give the new sweep another sweep.directory");
    }
    try {
      const History history = read_history(document.reader(), source, config.objective);
      digests.push_back(digest_of(history, config, sources.size()));
    } catch (const Error& error) {
      if (auto digest = remembered_digest(document, config))
        document.put(digest_key, std::move(*digest));
      if (document.find(digest_key)) return;
      section.reject("warm_start",
                     fmt::format("names {}, which {}; name another sweep's directory, or remove it",
                                 source.string(), error.what()));
    }
  }
  document.put(digest_key, merged(digests));
}

// It leaves the paths absolute in the document.
std::vector<std::filesystem::path> read_sources(Section& section,
                                                const std::filesystem::path& base) {
  const Value* given = section.find("warm_start");
  if (!given) return {};
  if (!as<Value::List>(*given)) return {*section.path("warm_start", base)};
  const std::vector<std::string> written = section.texts("warm_start");
  if (written.size() > most_good_kept)
    section.reject("warm_start",
                   "is past the limit of 25 sweeps; keep those that are most like this one");
  std::vector<std::filesystem::path> sources;
  Value::List stored;
  for (const std::string& text : written) {
    section.store("warm_start", {text});
    const std::filesystem::path source = *section.path("warm_start", base);
    if (std::ranges::count(sources, source) > 0) continue;
    sources.push_back(source);
    stored.push_back({source.string()});
  }
  section.store("warm_start", {std::move(stored)});
  return sources;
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

WarmStart read_warm_start(Section& section, Document& document, const std::filesystem::path& base,
                          const Config& config) {
  const std::vector<std::filesystem::path> sources = read_sources(section, base);
  if (sources.empty()) {
    if (document.find(digest_key))
      section.reject("warm_trials", "is only valid with search.warm_start; remove it too");
    return {};
  }
  section.note("warm_start", names_of_sources(*document.find(sources_key)));
  if (!base.empty()) take_digest(section, document, sources, config);
  return {listed(section, document, "good"), listed(section, document, "bad")};
}

}  // namespace hpsweep
