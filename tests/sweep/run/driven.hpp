#pragma once

#include <gtest/gtest.h>

#include <ranges>

#include "core/base/text.hpp"
#include "sweep/run/run_machine.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {

// One rank of run 7 of a trial of three epochs. It performs the actions as if all went well.
class Driven {
 public:
  explicit Driven(int rank = 0, std::optional<Checkpoint> from = {},
                  const Overrides& overrides = {}, SilentPeers known = {})
      : silent(std::move(known)),
        config_(config_of("epochs = 3", overrides)),
        machine_(config_,
                 {7,
                  {.trial = 4,
                   .run = 2,
                   .resume_from = std::move(from),
                   .ranks = config_.trial.sizing.most_ranks()}},
                 rank, silent, 0) {}

  RunMachine* operator->() { return &machine_; }

  // Performs the actions up to the call's end or a wait, and names them.
  std::string actions(double now = 0) {
    std::vector<std::string> names;
    while (true) {
      const Action next = machine_.next(now);
      if (const auto* send = std::get_if<action::Send>(&next)) {
        sent.push_back(send->message);
        names.emplace_back(std::visit([](const auto& held) { return held.tag; }, send->message));
      } else if (const auto* to_peers = std::get_if<action::SendToPeers>(&next)) {
        told.push_back(to_peers->message);
      } else if (const auto* to_root = std::get_if<action::SendToRoot>(&next)) {
        told.emplace_back(to_root->message);
      } else if (const auto* write = std::get_if<action::WriteCheckpoint>(&next)) {
        names.push_back(write->file);
        write->in_background ? machine_.checkpoint_copied()
                             : machine_.checkpoint_saved({.file = write->file}, 0, now);
      } else if (const auto* adopt = std::get_if<action::AdoptCheckpoint>(&next)) {
        machine_.checkpoint_adopted(
            {.file = adopt->path, .needs_same_ranks = adopt->from_several_ranks});
      } else if (std::holds_alternative<action::SaveUserCheckpoint>(next)) {
        names.emplace_back("save");
        machine_.code_has_saved("trials/4/asked");
      } else if (std::holds_alternative<action::AwaitWrite>(next)) {
        names.emplace_back("await-write");
      } else if (std::holds_alternative<action::LoadCheckpoint>(next)) {
        names.emplace_back("load");
      } else if (std::holds_alternative<action::Synchronize>(next)) {
        names.emplace_back("sync");
      } else {
        names.emplace_back(std::holds_alternative<action::Wait>(next)     ? "wait"
                           : std::holds_alternative<action::Unwind>(next) ? "unwind"
                                                                          : "return");
        return join(names, " ");
      }
    }
  }

  std::string reply(ReportReply answer = {}, double now = 0) {
    answer.run_id = 7;
    machine_.receive(answer);
    return actions(now);
  }

  std::string report(const ReportReply& answer, const RunMachine::ReportOptions& options = {}) {
    machine_.report({{"loss", 1}}, options, 0);
    EXPECT_EQ(actions(), "report wait");
    return reply(answer);
  }

  void begin_first_epoch(bool has_state) {
    machine_.enter_loop(has_state);
    actions();
    machine_.next_epoch();
    actions();
  }

  // Delivers what this rank has told the other.
  void pass_to(Driven& other) {
    for (const ToWorker& message : std::exchange(told, {})) other->receive(message);
  }

  template <class Message>
  [[nodiscard]] const Message& last() const {
    for (const ToCoordinator& message : std::views::reverse(sent)) {
      if (const auto* found = std::get_if<Message>(&message)) return *found;
    }
    throw std::logic_error("no such message was sent");
  }

  std::vector<ToCoordinator> sent;
  std::vector<ToWorker> told;
  SilentPeers silent;

 private:
  Config config_;
  RunMachine machine_;
};

}  // namespace hpsweep
