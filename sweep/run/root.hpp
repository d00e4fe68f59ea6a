#pragma once

#include <functional>
#include <map>

#include "sweep/run/combined_rows.hpp"
#include "sweep/run/gauge.hpp"
#include "sweep/run/own_checkpoints.hpp"
#include "sweep/run/peers.hpp"
#include "sweep/run/replies.hpp"
#include "sweep/run/role.hpp"

namespace hpsweep {

// The role of a trial's rank 0. It speaks to the coordinator for all the trial's ranks: it waits
// for its peers' reports and checkpoints, sends them on as one, and passes the verdict back.
class Root final : public Role {
 public:
  Root(const RunParts& parts, SilentPeers& silent, double now);

  void take_row(EpochReport row, const Saves::Offer& offer, double now) override;
  void take_addition(const Metrics& metrics) override;
  void take_evaluation(const Metrics& metrics) override;
  void take_excess() override;
  void take_save(const std::string& path, double now) override;
  void meet(const Step& step) override;
  void ask(double now) override;
  void take_result(const Metrics& metrics, bool may_save, double now) override;
  void returned() override;
  // Every rank's code has returned, so the rest of their reports can be sent.
  void all_returned();

  void receive(const ToWorker& message) override;
  void code_has_saved(std::string path) override { saved_path_ = std::move(path); }
  void checkpoint_adopted(Checkpoint checkpoint) { own_.adopted(std::move(checkpoint)); }
  // These two return the message for the peers, if there is one. The first is for the questions of
  // peers that have asked before rank 0, and the second for a command, which asks none.
  std::optional<CheckpointRequest> answer_peers(double now);
  std::optional<CheckpointRequest> update_request(double now);

  [[nodiscard]] Verdict verdict() const override { return verdict_; }
  [[nodiscard]] double progress() const override { return gauge_.progress(); }
  [[nodiscard]] Replies& replies() { return replies_; }
  [[nodiscard]] const Replies& replies() const { return replies_; }

 private:
  [[nodiscard]] RunId id() const { return run_.start.run_id; }
  [[nodiscard]] bool is_alone() const { return run_.start.assignment.ranks == 1; }
  [[nodiscard]] bool is_command() const {
    return run_.config.trial.entry.kind == Entry::Kind::command;
  }
  void tell_peers(ToWorker message);
  void tell_peers_verdict();
  void end_as_stopped();
  void ask_coordinator(ToCoordinator question, double now);
  std::optional<CheckpointRequest> decide_through(std::int64_t question, double now);

  FirstReport first_report(bool has_checkpoint, double now);
  void await_peers(const std::function<bool(bool)>& owe, const FirstReport& first, double now);
  void await_row(const Saves::Offer& offer, double now);
  void hold(EpochReport row);
  void hold_peers_rows(double now);
  [[nodiscard]] bool may_hear_of_checkpoint(const Report& report, double now) const;
  void send_held_rows(const Saves::Offer& offer);
  void send_news();
  void commit_held(bool has_newer);
  void save_on_request(double now);
  void obey_verdict(bool peers_wait, double now);
  void send_results(double now);

  RunParts run_;
  Peers peers_;
  CombinedRows rows_;
  Gauge gauge_;
  OwnCheckpoints own_{run_, peers_};
  Replies replies_;
  CallCounts calls_;
  std::int64_t asks_at_row_ = 0;
  Verdict verdict_;
  double reported_at_;  // Its latest row or save.
  double asked_at_;     // Its latest should_checkpoint.
  std::string saved_path_;
  std::map<int, Metrics> results_;  // By rank.
  bool result_may_save_ = false, has_waited_in_vain_ = false;
};

}  // namespace hpsweep
