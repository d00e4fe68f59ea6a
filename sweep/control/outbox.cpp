#include "sweep/control/outbox.hpp"

namespace hpsweep {

void Outbox::notify(Notice::Kind kind, std::string text, TrialId trial) {
  effects_.notices.push_back({kind, std::move(text), trial});
}

void Outbox::warn_once(const std::string& text) {
  if (warnings_given_.insert(text).second) notify(Notice::Kind::trial_warning, "warning: " + text);
}

void Outbox::on_behalf_of(const JobState& job, const std::function<void()>& step) {
  if (job.leads()) return step();
  std::vector<Notice>& notices = effects_.notices;
  const auto earlier_notices = std::ssize(notices);
  const std::size_t earlier_findings = effects_.findings.size();
  step();
  for (auto notice = notices.begin() + earlier_notices; notice != notices.end();) {
    if (!notice->text.empty()) to(job).notices.push_back(*notice);
    // A log has one writer: the job that runs the trial.
    notice = notice->kind == Notice::Kind::log ? notices.erase(notice) : notice + 1;
  }
  for (std::size_t index = earlier_findings; index < effects_.findings.size(); ++index)
    to(job).findings.push_back(effects_.findings[index]);
}

}  // namespace hpsweep
