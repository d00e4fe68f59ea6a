#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/checkpoint/writer.hpp"
#include "launcher/worker/run/rank_context.hpp"

namespace hpsweep {

// How a slot's ranks talk while they save a checkpoint. They take the state in collectives, which a
// rank that has failed answers as it does any other. The trial's code may then use the communicator
// again, so the commit goes by messages. A rank whose write fails tells the coordinator, which
// cancels the run, and that ends every wait for a message.
class SavingSlot final : public SavingRanks {
 public:
  SavingSlot(RankContext& context, RunId run_id) : context_(context), run_id_(run_id) {}

  void begin(int epoch) { epoch_ = epoch; }
  [[nodiscard]] bool is_cancelled() const { return context_.activity.cancelled == run_id_; }
  [[nodiscard]] int ranks_on_this_node() const;

  [[nodiscard]] int rank() const override { return context_.comm().rank(); }
  [[nodiscard]] int size() const override { return context_.comm().size(); }
  [[nodiscard]] std::string node_of(int rank) const override { return context_.slot()[rank].node; }
  std::vector<std::string> gather(std::string text) override;
  std::string scatter(std::vector<std::string> texts) override;

  void tell_of_part(const Fingerprint& part) const;
  // On rank 0. Throws TrialOver if the run is cancelled.
  [[nodiscard]] std::map<int, Fingerprint> await_parts(const std::set<int>& ranks) const;
  void tell_of_commit() const;
  // On the other ranks. Returns false if the run is cancelled.
  [[nodiscard]] bool await_commit() const { return await_news().has_value(); }

 private:
  // To rank 0, that the rank's part is on the disk. From rank 0, that the main file is.
  struct News {
    RunId run_id = 0;
    int rank = 0;
    Fingerprint part;

    void fields(auto& visit) { visit(run_id, rank, part); }
  };

  [[nodiscard]] Step step() const {
    return {Step::Kind::checkpoint, static_cast<std::uint64_t>(epoch_)};
  }
  void send(int rank, const Fingerprint& part) const;
  [[nodiscard]] std::optional<News> await_news() const;

  RankContext& context_;
  RunId run_id_;
  int epoch_ = 0;
};

}  // namespace hpsweep
