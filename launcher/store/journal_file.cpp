#include "launcher/store/journal_file.hpp"

#include <fcntl.h>

#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/store/queue.hpp"
#include "sweep/history/spaces.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {

JournalEnd read_journal(const fs::path& directory, std::function<void(const Record&)> consume) {
  const File file(directory / layout::journal, O_RDONLY);
  // The parser reports any error as damage, so keep the errors by which `consume` rejects the
  // input.
  std::exception_ptr refusal;
  JournalParser parser([&](const Record& record) {
    try {
      consume(record);
    } catch (const Error& error) {
      if (error.status() == ExitStatus::bad_input) refusal = std::current_exception();
      throw;
    }
  });
  try {
    // As far as the file reaches now, since it may still be growing.
    constexpr std::uint64_t block_bytes = 1 << 20;
    for (std::uint64_t at = 0, size = file.size(); at < size; at += block_bytes)
      parser.feed(file.read(at, std::min(block_bytes, size - at)));
  } catch (const JournalDamage& damage) {
    if (refusal) std::rethrow_exception(refusal);
    const std::string path = shell_quote(file.path().string());
    fail("{} is damaged at line {}: {}; restore it from a copy, {}or start again with --fresh",
         file.path().string(), damage.line, damage.what(),
         damage.line <= 2 ? ""
                          : fmt::format("drop that line and all later ones with `cp {0} "
                                        "{0}.damaged && truncate -s {1} {0}`, ",
                                        path, damage.sound_bytes));
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", directory.string(), error.what()), error.status());
  }
  return {parser.sound_bytes(), parser.tail_is_damaged(), parser.is_current_format()};
}

StoredSweep read_sweep(const fs::path& directory, const RecordObserver& observe) {
  std::error_code missing;
  std::optional<History> history;
  refresh_names(directory);
  if (fs::is_regular_file(directory / layout::journal, missing)) {
    read_journal(directory, [&](const Record& record) {
      const auto* launched = std::get_if<Launched>(&record);
      if (!history && !launched) fail("it does not begin with a launch");
      if (launched && (!history || launched->config != history->jobs().last_launch()->config)) {
        Objective objective = read_stored_config(launched->config).objective;
        history ? history->set_objective(std::move(objective)) : void(history.emplace(objective));
      }
      history->apply(record);
      if (observe) observe(record, *history);
    });
  }
  if (!history && expects_job(directory)) {
    reject(
        "the sweep in {} has not begun yet; if its job is no longer in the queue, read the job's "
        "output, or submit it with hpsweep sbatch CONFIG | sbatch",
        directory.string());
  }
  if (!history) {
    reject(
        "{} holds no sweep; start it, or name the directory that has its journal, such as "
        "runs/NAME",
        directory.string());
  }
  Config config =
      config_for_views(read_stored_config(history->jobs().last_launch()->config), *history);
  return {std::move(config), std::move(*history)};
}

}  // namespace hpsweep
