#pragma once

#include <atomic>

#include "launcher/system/background.hpp"
#include "sweep/analysis/importance.hpp"
#include "sweep/control/relay.hpp"

namespace hpsweep {

// What rank 0 prints while a sweep runs: plain lines, at a bounded rate, from a thread of their
// own. Progress goes to standard output, and trouble to standard error.
class Console {
 public:
  Console(const Config& config, Joined job);

  // A job has a history only while it leads.
  void follow(const Config& config, const History* history);
  void begin();
  void note(const std::string& text);
  void warn(const std::string& text);
  // The message with which a launch ends badly.
  void error(const std::string& text);
  // These two are rate-limited, for what may happen to thousands of trials.
  void note_of_trial(const std::string& text);
  void warn_of_trial(const std::string& text);

  // Passes on the output of a sweep's only trial. Output is dropped while the console is far
  // behind, since the log has it too.
  void echo(std::string text);
  void epoch_ended(const TrialRecord& trial);
  void trial_ended(const TrialRecord& trial);
  // Call it often.
  void poll();
  // `verdict` is how the launch ended: "Done", say.
  void summarize(std::string_view verdict, const Usage& usage,
                 const std::vector<ParameterImportance>& importances);

  BackgroundQueue& writer() { return writer_; }

 private:
  // Lets a burst through, and then a line every few seconds.
  class RateLimiter {
   public:
    bool take();

   private:
    double lines_ = 40, counted_at_ = 0;
  };

  void print(std::string text, bool is_trouble);
  [[nodiscard]] std::string stamped(std::string_view text) const;
  [[nodiscard]] std::optional<double> seconds_left() const;
  [[nodiscard]] std::string budget_text() const;
  [[nodiscard]] std::string usage_text(const Usage& usage) const;

  const Config* config_;
  const History* history_ = nullptr;
  Joined job_;
  double began_, progress_at_, led_since_ = 0, share_before_ = 0;
  std::int64_t unsaid_warnings_ = 0;
  RateLimiter news_, warnings_;
  std::shared_ptr<std::atomic<std::size_t>> queued_bytes_ =
      std::make_shared<std::atomic<std::size_t>>(0);
  BackgroundQueue writer_;
};

}  // namespace hpsweep
