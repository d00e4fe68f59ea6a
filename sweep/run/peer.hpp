#pragma once

#include "sweep/run/role.hpp"

namespace hpsweep {

// The role of a trial's ranks other than 0. A peer tells rank 0 of its calls, and follows its word.
class Peer final : public Role {
 public:
  Peer(const RunParts& parts, int rank)
      : run_(parts),
        rank_(rank),
        root_{.progress = parts.start.assignment.extent.progress},
        verdict_(parts.start.assignment.verdict) {}

  void take_row(EpochReport row, const Saves::Offer& offer, double now) override;
  void take_addition(const Metrics& metrics) override;
  void take_evaluation(const Metrics& metrics) override;
  void take_excess() override;
  void take_save(const std::string& path, double now) override;
  void meet(const Step& step) override;
  void ask(double now) override;
  void take_result(const Metrics& metrics, bool may_save, double now) override;
  void returned() override;

  // After a report that has made no row.
  void leave_with_root() { leave_at(calls_.rows); }

  void receive(const ToWorker& message) override;
  void code_has_saved(std::string path) override { saved_path_ = std::move(path); }

  [[nodiscard]] Verdict verdict() const override { return verdict_; }
  [[nodiscard]] double progress() const override { return root_.progress; }
  // Whether a verdict has ended the run, though this rank's code may not have got that far.
  [[nodiscard]] bool root_has_left() const;

 private:
  void tell(Metrics metrics = {}, std::string checkpoint = {}, bool is_evaluation = false);
  [[nodiscard]] bool root_is_done() const;
  void await_verdict(int row, bool can_save);
  void save_row(bool can_save);
  void leave_at(int row);

  RunParts run_;
  int rank_;
  CallCounts calls_;
  RootNews root_;  // The latest.
  Verdict verdict_;
  bool is_cut_off_ = false;  // Rank 0 has reported again after the verdict to stop.
  int row_to_save_ = 0;
  std::string saved_path_;
  Metrics result_;
};

}  // namespace hpsweep
