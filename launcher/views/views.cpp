#include "launcher/views/views.hpp"

namespace hpsweep {

Views::Views(const Config& config, const slurm::Plan& plan, const Joined& job)
    : config_(config),
      plan_(plan),
      console_(config, job),
      logs_(config.directory),
      last_writers_(plan.slots.size(), {-1, -1}) {}

void Views::begin_leading(const Config& config, const History& history,
                          DirectoryLock::Check check_lock, bool has_all_events) {
  history_ = &history;
  console_.follow(config, &history);
  results_.emplace(config, history, std::move(check_lock));
  if (config.tensorboard) tensorboard_.emplace(config, history, has_all_events);
}

void Views::end_leading() {
  history_ = nullptr;
  console_.follow(config_, nullptr);
  results_.reset();
  tensorboard_.reset();
}

void Views::show(const Effects& effects) {
  changed_ = changed_ || !effects.records.empty();
  if (tensorboard_) {
    for (const Record& record : effects.records) tensorboard_->take(record);
  }
  show(static_cast<const Orders&>(effects));
}

void Views::show(const Orders& orders) {
  for (const Notice& notice : orders.notices) show(notice);
  for (const auto& [code, message, remedy] : orders.findings)
    console_.warn(slurm::to_text({slurm::Severity::warning, code, message, remedy}));
}

void Views::show(const Notice& notice) {
  switch (notice.kind) {
    case Notice::Kind::note: return console_.note(notice.text);
    case Notice::Kind::warning: return console_.warn(notice.text);
    case Notice::Kind::trial_warning: return console_.warn_of_trial(notice.text);
    case Notice::Kind::log: return logs_.add_note(notice.trial, notice.text);
    case Notice::Kind::epoch_ended: return console_.epoch_ended((*history_)[notice.trial]);
    case Notice::Kind::trial_ended: return console_.trial_ended((*history_)[notice.trial]);
  }
}

void Views::show(int rank, Output output) {
  const int slot = output.slot;
  if (output.trial < 0) return;
  if (config_.trains_one_model() && rank == plan_.slots[slot].front()) console_.echo(output.text);
  const std::pair writer(output.trial, rank);
  if (plan_.slots[slot].size() > 1 && std::exchange(last_writers_[slot], writer) != writer) {
    logs_.add_note(output.trial,
                   fmt::format("output of {}:", ranks_and_nodes(plan_.ranks, {rank})));
  }
  logs_.add_output(output.trial, std::move(output.text));
}

void Views::summarize(std::string_view verdict, const Usage& usage) {
  console_.summarize(verdict, usage,
                     results_ ? results_->importances() : std::vector<ParameterImportance>{});
}

std::vector<BackgroundQueue*> Views::table_writers() {
  std::vector<BackgroundQueue*> writers;
  if (results_) writers.push_back(&results_->writer());
  if (tensorboard_) writers.push_back(&tensorboard_->writer());
  return writers;
}

void Views::refresh() {
  if (results_) results_->poll(std::exchange(changed_, false));
  console_.poll();
  logs_.poll();
  std::vector<BackgroundQueue*> writers = table_writers();
  writers.push_back(&logs_.writer());
  for (BackgroundQueue* writer : writers) {
    try {
      writer->rethrow();
    } catch (const OutOfSpace&) {
      throw;
    } catch (const std::exception& error) {
      if (!std::exchange(warned_, true)) console_.warn(fmt::format("warning: {}", error.what()));
    }
  }
}

}  // namespace hpsweep
