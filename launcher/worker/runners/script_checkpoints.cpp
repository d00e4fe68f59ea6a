#include "launcher/worker/runners/script_checkpoints.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstdint>
#include <limits>
#include <system_error>
#include <utility>
#include <variant>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "core/base/fields.hpp"
#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/manifest.hpp"
#include "launcher/store/trial_files.hpp"

namespace hpsweep {

ScriptCheckpoints::ScriptCheckpoints(TrialRun& run, Memory& memory,
                                     TrialEnvironment::Settings& settings)
    : run_(run),
      memory_(memory),
      entry_(run.context().config.trial.entry),
      resumed_(read_note(run)),
      kept_(run.directory(), entry_.checkpoint),
      ranks_(run, resumed_ ? resumed_->origin.name : ""),
      pairing_(known_habit(), now()) {
  const auto copy = run.user_checkpoint();
  if (resumed_) {
    if (run.is_root()) kept_.rewind_to(*copy, resumed_->origin, run.epochs_done());
    counters_ = resumed_->counters;
    settings.resume_from(run.directory() / resumed_->origin.name);
  } else if (!copy && run.is_root()) {
    kept_.rewind_to_start();
  }
  std::int32_t ready = 0;
  run.context().comm().broadcast({&ready, 1, DType::int32}, 0);
}

ScriptCheckpoints::~ScriptCheckpoints() {
  if (!origins_.empty()) kept_.discard_unnamed();
}

// A checkpoint has none if the command has reported it, before the config had trial.checkpoint.
std::optional<ScriptCheckpoints::Note> ScriptCheckpoints::read_note(const TrialRun& run) {
  if (!run.user_checkpoint()) return std::nullopt;
  const auto text =
      read_file(notes_of(run.context().config.directory, run.assignment().resume_from->file) /
                layout::first_note);
  return text ? std::optional(decode<Note>(*text)) : std::nullopt;
}

SaveHabit ScriptCheckpoints::known_habit() const {
  SaveHabit habit = resumed_ ? resumed_->habit : memory_.habit;
  if (entry_.checkpoint_order) habit.order = entry_.checkpoint_order;
  return habit;
}

// The command's own time, which stands still while it waits at the gate.
double ScriptCheckpoints::now() const {
  return gated_at_.value_or(steady_seconds() - gated_seconds_);
}

double ScriptCheckpoints::poll_seconds() const {
  if (pairing_.saves().is_open()) return 0.005;
  return run_.context().comm().size() > 1 ? 0.01 : 0.05;  // Another rank's message wakes nobody.
}

// While a call waits at the gate, its process has printed all that comes before the call.
void ScriptCheckpoints::follow(const ReadReports& read) {
  if (!run_.is_root()) {
    ranks_.follow_root();
    for (PrintedReport& report : read()) hold(std::move(report));
    return report_what_is_ready();
  }
  const auto call = ranks_.receive();
  if (call) gated_at_ = std::max(now() - call->waited_seconds, followed_at_);
  followed_at_ = now();
  std::deque<PrintedReport> reports = read();
  look();
  for (PrintedReport& report : reports) hold(std::move(report));
  advance();
  if (call) {
    if (pairing_.saves().would_end(call->write)) {
      ranks_.await_closing();
      look();
    }
    pairing_.write(call->write, now());
    advance();
    ranks_.release();
    const double before =
        std::exchange(gated_seconds_, steady_seconds() - *std::exchange(gated_at_, {}));
    // The rest of the time at the gate was spent waiting for replies, which the reports tell of.
    const double held = std::min(gated_seconds_ - before, std::exchange(copy_seconds_, 0));
    if (held > 0.005)
      send_to_coordinator(run_.context().world,
                          HeldForCopies{run_.context().activity.run_id, held});
  }
  report_what_is_ready();
}

void ScriptCheckpoints::look() {
  const bool is_open = ranks_.is_writing();
  const std::string* name = pairing_.saves().in_progress();
  if (name == nullptr) return;
  if (is_open) return pairing_.look({.is_open = true}, now());
  // The sizes stay as they are until the next write, which opens the save again.
  if (!pairing_.saves().is_open()) return;
  std::error_code missing;
  pairing_.look(
      {false, fs::is_directory(run_.directory() / *name, missing), kept_.new_bytes(*name)}, now());
}

void ScriptCheckpoints::hold(PrintedReport report) {
  if (report.checkpoint) {
    fail(
        "it prints checkpoint=, but trial.checkpoint already finds its checkpoints; remove one "
        "of the two");
  }
  const Objective& objective = run_.context().config.objective;
  if (const double* progress = find_named(report.metrics, objective.progress.name);
      progress != nullptr && objective.progress.kind == Progress::Kind::metric)
    printed_progress_ = *progress;
  const bool is_epoch =
      objective.metric.empty() || find_named(report.metrics, objective.metric) != nullptr;
  if (is_epoch && awaits_first_line_ && is_before_training(report))
    return held_.push_back({.report = std::move(report), .is_before_training = true});
  held_.push_back({std::move(report), is_epoch});
  if (!is_epoch) return;
  if (!run_.is_root()) return ranks_.tell_of_line();
  pairing_.line(now());
  if (pairing_.lines() == 3) warn_of_no_save();
}

// A line of the untrained model, or of the model that was just loaded, has no save to pair with.
bool ScriptCheckpoints::is_before_training(PrintedReport& first) {
  if (first.epoch == 0 || printed_progress_ == 0) return true;
  awaits_first_line_ = false;
  if (!resumed_ || first.epoch) return false;
  if (run_.is_root()) check_resume(first);
  if (first.epoch) return false;
  return printed_progress_ ? printed_progress_ == run_.progress()
                           : counters_.is_repeated_by(first.line);
}

void ScriptCheckpoints::check_resume(PrintedReport& first) const {
  const std::string& name = resumed_->origin.name;
  if (ranks_.read() == ScriptRanks::Read::other_files) {
    fail(
        "the command has not read its checkpoint {}, but other files in its directory, so its "
        "epoch is unknown; pass it {{trial.resume_from}}, or let trial.checkpoint name the file "
        "from which it resumes, and use --fresh",
        name);
  }
  if (ranks_.read() == ScriptRanks::Read::checkpoint) return;
  run_.warn(fmt::format(
      "the command does not read its checkpoint {}, so a resumed trial starts again from epoch 1; "
      "pass it {{trial.resume_from}} in trial.command",
      entry_.checkpoint));
  first.epoch = 1;
}

void ScriptCheckpoints::advance() {
  const double began = steady_seconds();
  while (const auto step = pairing_.next(now())) {
    if (const auto* copy = std::get_if<SavePairing::Copy>(&*step)) {
      // The entry comes first, so that half a copy is cleaned up too.
      KeptSaves::Origin& origin = origins_[copy->save.number];
      origin = kept_.copy(copy->save.checkpoint, copy->save.number);
    } else if (const auto* discard = std::get_if<SavePairing::Discard>(&*step)) {
      kept_.discard(discard->save.number);
      origins_.erase(discard->save.number);
    } else {
      ready_.push_back(*step);
    }
  }
  copy_seconds_ += steady_seconds() - began;
}

void ScriptCheckpoints::report_what_is_ready() {
  while (true) {
    while (!held_.empty() && !held_.front().is_epoch) report(std::nullopt);
    if (!run_.is_root()) {
      if (held_.empty() || !ranks_.may_report(reported_lines_ + 1)) return;
      report(std::nullopt);
      continue;
    }
    if (ready_.empty()) return;
    if (const auto* commit = std::get_if<SavePairing::Commit>(&ready_.front())) {
      run_.report({}, {.checkpoint = keep(commit->save, run_.epochs_done()), .may_save = true});
    } else {
      if (!ranks_.have_peers_printed(reported_lines_ + 1)) return;
      ranks_.let_peers_report(reported_lines_ + 1);
      report(std::get<SavePairing::Pass>(ready_.front()).save);
    }
    ready_.pop_front();
  }
}

void ScriptCheckpoints::report(const std::optional<ScriptSave>& save) {
  const auto [printed, is_epoch, is_before_training] = std::move(held_.front());
  held_.pop_front();
  if (is_epoch) {
    ++reported_lines_;
    counters_.take(printed.line);
  }
  const Place place = is_before_training ? Place::before_training : told_.place(run_);
  TrialRun::ReportOptions options{.position = {.epoch = printed.epoch, .place = place},
                                  .may_save = true};
  if (save) options.checkpoint = keep(*save, printed.epoch.value_or(run_.epochs_done() + 1));
  run_.report(printed.metrics, options);
}

fs::path ScriptCheckpoints::keep(const ScriptSave& save, int epoch) {
  const double began = steady_seconds();
  const Note note{origins_.extract(save.number).mapped(), pairing_.habit(), counters_};
  if (note.habit.gap_seconds) memory_.habit = note.habit;
  fs::path copy = kept_.keep(save.number, note.origin, epoch, run_.assignment().run);
  const fs::path notes = run_.directory() / layout::new_notes;
  with_retries([&] {
    make_directories(notes);
    File file(notes / first_note_name(copy), O_WRONLY | O_CREAT | O_TRUNC);
    file.write(encode(note));
    file.close();
  });
  copy_seconds_ += steady_seconds() - began;
  run_.note_needs_same_ranks(ranks_.have_peers_written() && has_file_for_each_rank(copy));
  return copy;
}

void ScriptCheckpoints::warn_of_no_save() {
  if (resumed_ || memory_.habit.order || pairing_.saves().has_seen_any() ||
      std::exchange(memory_.has_warned, true))
    return;
  if (!kept_.matches().empty()) {
    return run_.warn(fmt::format(
        "hpsweep cannot see the command write {}, as with a statically linked program, so no "
        "trial can resume; have it print checkpoint=PATH instead",
        entry_.checkpoint));
  }
  const auto largest = kept_.largest_file();
  run_.warn(fmt::format(
      "trial.checkpoint = \"{}\" matches nothing that the command has saved so far, and no trial "
      "can resume before it does; unless it saves later, {}",
      entry_.checkpoint,
      largest ? fmt::format("correct it, if the checkpoint is {}", *largest)
              : "have the command save under {trial.dir}"));
}

void ScriptCheckpoints::finish(bool exited_well) {
  const auto follow_while = [&](const auto& condition) {
    for (const Backoff backoff; exited_well && condition(); backoff.pause()) {
      if (run_.cancelled() || run_.root_has_left()) throw TrialOver();
      follow([] { return std::deque<PrintedReport>(); });
    }
  };
  if (!run_.is_root()) {
    if (exited_well) ranks_.tell_of_exit();
    return follow_while([this] { return !held_.empty(); });
  }
  // Other ranks may have yet to write their files of the last checkpoint.
  follow_while([this] { return !ranks_.have_peers_exited(); });
  if (exited_well && pairing_.lines() > 0) warn_of_no_save();
  pairing_.exited(exited_well);
  advance();
  report_what_is_ready();
  if (exited_well) ranks_.let_peers_report(std::numeric_limits<int>::max());
  if (exited_well && pairing_.saves().has_seen_any() && !pairing_.has_paired_any() &&
      pairing_.lines() > 0) {
    run_.warn(fmt::format(
        "the command writes {}, but its first process has not closed it in any epoch, so no trial "
        "can resume; let trial.checkpoint match only the checkpoint",
        entry_.checkpoint));
  }
}

}  // namespace hpsweep
