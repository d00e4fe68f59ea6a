#include "launcher/code/file_watch.hpp"

#include "launcher/code/ledger.hpp"
#include "launcher/code/tracer.hpp"

namespace hpsweep {

FileWatch::FileWatch(const Config& config) : config_(config), code_(config) {}

std::optional<std::string> FileWatch::begin_job() {
  const Entry& entry = config_.trial.entry;
  // Only rank 0 has the list.
  if (const auto& listed = entry.code.listed) {
    CodeLedger ledger(config_.directory, entry.code.version.hash);
    ledger.begin(*listed);
    if (listed->contains(entry.code.program))
      ledger.use(entry.code.program, listed->at(entry.code.program));
  }
  if (entry.kind == Entry::Kind::plugin) plugin_trace_.emplace(config_);
  return take_events();
}

void FileWatch::begin_run(TrialId trial) {
  has_read_leftovers_ = false;
  if (config_.trial.entry.code.root.empty()) return;  // A shipped plugin.
  clashes_.emplace(config_, trial);
  if (plugin_trace_) return plugin_trace_->begin(trial);  // Its program is loaded already.
  program_problem_ = code_.check_program();
}

std::optional<std::string> FileWatch::before_report() {
  if (!clashes_) return std::nullopt;
  auto problem = find_problem();
  if (plugin_trace_) plugin_trace_->resume();
  return problem;
}

std::optional<std::string> FileWatch::find_problem() {
  if (program_problem_) return program_problem_;
  if (auto problem = take_events()) return problem;
  if (auto problem = code_.check_untraced()) return problem;
  return clashes_->check();
}

std::optional<std::string> FileWatch::end_run() {
  if (!clashes_) return std::nullopt;
  const auto edit = take_events();
  const auto clash = clashes_->end_run(own_folder_);
  clashes_.reset();
  return edit ? edit : clash;
}

std::optional<std::string> FileWatch::take_events() {
  std::optional<std::string> problem;
  // The rank's own look at the files is not the plugin's.
  if (plugin_trace_ && !ThreadTrace::pause()) return problem;
  for (const auto& [kind, detail, name] : take_file_events()) {
    if (kind == tracing::Event::read) {
      if (auto edit = code_.was_read(name, detail); !problem) problem = std::move(edit);
    } else if (kind == tracing::Event::read_leftover) {
      has_read_leftovers_ = true;
    } else if (clashes_ && kind == tracing::Event::wrote) {
      clashes_->was_written(name, detail);
    } else if (clashes_ && kind == tracing::Event::edited) {
      clashes_->was_edited(name);
    } else if (clashes_ && kind == tracing::Event::read_replaced) {
      clashes_->was_read(name, detail, true);
    } else if (clashes_ && kind == tracing::Event::read_others) {
      clashes_->was_read(name, detail, false);
    } else if (clashes_ && kind == tracing::Event::borrowed) {
      clashes_->was_borrowed(name);
    } else if (clashes_ && kind == tracing::Event::adopted) {
      clashes_->was_adopted(name);
    }
  }
  return problem;
}

}  // namespace hpsweep
