#include "launcher/views/console.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/status.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/views/amounts.hpp"
#include "launcher/views/summary.hpp"
#include "launcher/views/table.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/history/spaces.hpp"
#include "sweep/history/spending.hpp"

namespace hpsweep {
namespace {

// "; best loss 0.25 (trial 3)", or empty.
std::string best_so_far_text(const Config& config, const History& history) {
  const auto won = winner(history, config.repeats);
  if (!won || !won->score) return "";
  if (!won->repeats)
    return fmt::format("; best {} (trial {})", scores_text(history, history[won->trial]),
                       won->trial);
  return fmt::format("; best mean {} {} (configuration {})", config.objective.metric,
                     short_number(*won->score), won->repeats->configuration);
}

}  // namespace

bool Console::RateLimiter::take() {
  constexpr double burst = 40, seconds_per_line = 5;
  const double now = steady_seconds();
  lines_ = std::min(burst, lines_ + (now - std::exchange(counted_at_, now)) / seconds_per_line);
  if (lines_ < 1) return false;
  --lines_;
  return true;
}

Console::Console(const Config& config, Joined job)
    : config_(&config), job_(std::move(job)), began_(steady_seconds()), progress_at_(began_) {}

void Console::follow(const Config& config, const History* history) {
  config_ = &config;
  history_ = history;
  led_since_ = steady_seconds();
  if (history) share_before_ = share_done(config, *history);
}

void Console::print(std::string text, bool is_trouble) {
  *queued_bytes_ += text.size();
  writer_.post([text = std::move(text), is_trouble, queued = queued_bytes_] {
    is_trouble ? write_error(text) : write_out(text);
    *queued -= text.size();
  });
}

void Console::echo(std::string text) {
  constexpr std::size_t most_queued_bytes = 16 << 20;
  if (*queued_bytes_ < most_queued_bytes) print(std::move(text), false);
}

std::string Console::stamped(std::string_view text) const {
  const auto seconds = static_cast<std::int64_t>(steady_seconds() - began_);
  return fmt::format("[{}:{:02}:{:02}] {}\n", seconds / 3600, seconds / 60 % 60, seconds % 60,
                     text);
}

void Console::begin() {
  began_ = progress_at_ = steady_seconds();
  std::string text =
      fmt::format("{}: {}\n{} in {}, writing to {}\n", config_->name,
                  plan_text(*config_, history_ ? *history_ : History(config_->objective)),
                  count_of(job_.ranks, "rank"), slots_text(job_), config_->directory.string());
  if (history_ && history_->size() > 0)
    text += fmt::format("Resuming with {}\n", counts_text(*history_));
  print(std::move(text), false);
}

void Console::note(const std::string& text) { print(stamped(text), false); }

void Console::warn(const std::string& text) { print(stamped(text), true); }

void Console::error(const std::string& text) { print("hpsweep: " + text + "\n", true); }

void Console::note_of_trial(const std::string& text) {
  if (news_.take()) note(text);
}

void Console::warn_of_trial(const std::string& text) {
  if (warnings_.take()) {
    warn(text);
  } else {
    ++unsaid_warnings_;
  }
}

void Console::epoch_ended(const TrialRecord& trial) {
  if (!config_->trains_one_model() || !news_.take()) return;
  constexpr std::size_t most_metrics = 8;
  Metrics metrics = history_->scores().metrics_of(trial.rows.back());
  metrics.resize(std::min(metrics.size(), most_metrics));
  const Progress& progress = config_->objective.progress;
  const std::string seconds = duration_text(trial.rows.back().seconds);
  std::string text =
      trial.is_measured() || progress.kind != Progress::Kind::epochs
          ? fmt::format("at {}, after {} more", progress.text(trial.progress()), seconds)
          : fmt::format("epoch {} took {}", trial.epochs(), seconds);
  for (const auto& [name, value] : metrics)
    text += fmt::format(", {} {}", name, short_number(value));
  note(text);
}

void Console::trial_ended(const TrialRecord& trial) {
  if ((config_->trains_one_model() && !trial.skipped) || !news_.take()) return;
  const Space space = space_in_force(*config_, *history_);
  if (trial.skipped) {
    const std::string reason = first_line(to_plain_text(*find_named(trial.notes, "skipped")), 200);
    return note(fmt::format("trial {} was skipped{}{} ({})", trial.id, reason.empty() ? "" : ": ",
                            reason, searched_params_text(space, trial.params)));
  }
  note(fmt::format("trial {} {} after {}{} ({})", trial.id, state_name(trial.state),
                   config_->objective.progress.text(trial.progress()),
                   trial.score ? ": " + scores_text(*history_, trial) : "",
                   searched_params_text(space, trial.params)));
}

std::optional<double> Console::seconds_left() const {
  const double share = share_done(*config_, *history_);
  std::optional<double> seconds;
  if (share > share_before_ && share < 1)
    seconds = (steady_seconds() - led_since_) * (1 - share) / (share - share_before_);
  return sooner_end(*config_, *history_, unix_seconds(), seconds);
}

std::string Console::budget_text() const {
  const Budget& budget = *config_->budget;
  return spent_text(budget, Spending(budget, history_->jobs(), unix_seconds()).spent());
}

void Console::poll() {
  if (config_->trial.entry.code.reads_input) return;  // A line would land in the debugger's prompt.
  if (!history_) return;
  const double now = steady_seconds();
  if (now - progress_at_ < std::clamp((now - began_) / 10, 10.0, 600.0)) return;
  progress_at_ = now;
  const std::int64_t ended = history_->trials().count_ended();
  const auto expected = expected_trials(*config_, *history_);
  std::string text = fmt::format(
      "{} ended, {} running, {} done{}",
      expected ? fmt::format("{} of {}", ended,
                             count_of(std::max<std::int64_t>(*expected, history_->size()), "trial"))
               : count_of(ended, "trial"),
      history_->trials().count(TrialState::running), trained_text(*history_),
      best_so_far_text(*config_, *history_));
  if (config_->budget) text += "; spent " + budget_text();
  if (const auto left = seconds_left())
    text += fmt::format("; about {} left", duration_text(*left));
  if (const auto deadline = job_.allocation.deadline)
    text +=
        fmt::format("; time limit in {}", duration_text(std::max(0.0, *deadline - unix_seconds())));
  note(text);
  if (const auto unsaid = std::exchange(unsaid_warnings_, 0); unsaid > 0) {
    warn(fmt::format("left out {} about trials; see trials.csv and logs/",
                     count_of(unsaid, "more warning")));
  }
}

std::string Console::usage_text(const Usage& usage) const {
  if (usage.busy <= 0) return "";
  const Allocated& allocation = job_.allocation;
  const double hours = (steady_seconds() - began_) / 3600;
  const auto amount = [&](int count) {
    return fmt::format("{:.{}f}", count * hours, count * hours < 1 ? 3 : 1);
  };
  const auto percent = [&](double seconds) {
    return 100 * std::clamp(seconds / usage.available, 0.0, 1.0);
  };
  const std::string idle = fmt::format(
      "Slots were idle {:.1f}% of the time, with {:.1f}% in the tail, after their last trials\n",
      percent(usage.available - usage.busy), percent(usage.tail));
  return fmt::format(
      "Used {}{} core-hours; slots were busy {:.1f}% of the time, with {:.1f}% in checkpoints, and "
      "waited {:.1f}% for the scheduler\n{}",
      allocation.gpus > 0 ? amount(allocation.gpus) + " GPU-hours and " : "",
      amount(allocation.cores), percent(usage.busy - usage.verdicts), percent(usage.checkpoints),
      percent(usage.verdicts), job_.slots > 1 ? idle : "");
}

void Console::summarize(std::string_view verdict, const Usage& usage,
                        const std::vector<ParameterImportance>& importances) {
  if (!history_ || !history_->jobs().closed()) {
    return print(fmt::format("\n{} after {}{}\n{}The whole sweep: hpsweep status {}\n", verdict,
                             duration_text(steady_seconds() - began_),
                             verdict == "Done" ? ": this job has nothing left to do" : "",
                             usage_text(usage), shell_quote(config_->directory.string())),
                 false);
  }
  if (const auto rare = static_cast<std::int64_t>(count_rare_metrics(*history_)); rare > 0) {
    note(fmt::format(
        "{} are in fewer than 1 in 100 reports, so their values are in {} and not in columns; "
        "report under the same names in every trial and epoch",
        count_of(rare, "metric"), layout::rare_metrics_csv));
  }
  const Config shown = config_for_views(*config_, *history_);
  print(
      fmt::format(
          "\n{} after {}: {}; {} in all\n{}{}{}{}{}Results: {}\n", verdict,
          duration_text(steady_seconds() - began_), counts_text(*history_), trained_text(*history_),
          usage_text(usage) + (config_->budget ? "Budget spent: " + budget_text() + "\n" : "") +
              gpu_text(*history_),
          repeated_epochs_text(*config_, *history_) + ranks_text(*config_, *history_),
          failures_text(*history_), best_trials_text(shown, *history_),
          winner_text(shown, *history_) +
              (verdict == "Done" ? next_steps_text(shown, *history_, importances) : ""),
          config_->directory.string()),
      false);
}

}  // namespace hpsweep
