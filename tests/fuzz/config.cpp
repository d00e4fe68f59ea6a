#include "sweep/config/stored.hpp"
#include "sweep/policy/search/searcher.hpp"
#include "sweep/study/configure.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/sweep/configs.hpp"

// The input is a config and, after a NUL, the argument of a --set.
void hpsweep::fuzz(std::string_view input) {
  const auto end = input.find('\0');
  Config config;
  std::string stored;
  try {
    Document document(input.substr(0, end), "c.toml");
    if (end != input.npos) document.override_with(std::string(input.substr(end + 1)));
    config = read_config(document, "/project/c.toml");
    stored = stored_text(document, config);
  } catch (const Error& error) {
    require(error.status() == ExitStatus::bad_input, "a mistake exits 2");
    return;
  }
  require(refused_changes(read_stored_config(stored), config).empty(), "a stored config resumes");
  const auto searcher = config.make_searcher();
  for (TrialId trial = 0; trial < std::min<std::int64_t>(config.trials, 4); ++trial) {
    const Params params = searcher->suggest(trial).value();
    for (const Parameter& parameter : config.space) {
      const Value* value = find_named(params, parameter.name);
      require((value != nullptr) == parameter.active(params), "just the active ones have values");
    }
  }
}
