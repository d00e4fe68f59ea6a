#include "launcher/worker/runners/script_ranks.hpp"

#include <algorithm>
#include <utility>

#include "core/base/backoff.hpp"
#include "core/base/fields.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/system/channels.hpp"

namespace hpsweep {
namespace {

ScriptWrite::Kind write_kind(tracing::Access access) {
  switch (access) {
    case tracing::Access::create: return ScriptWrite::Kind::create;
    case tracing::Access::arrive: return ScriptWrite::Kind::arrive;
    case tracing::Access::leave: return ScriptWrite::Kind::leave;
    case tracing::Access::remove: return ScriptWrite::Kind::remove;
    case tracing::Access::change:
    case tracing::Access::read:
    case tracing::Access::read_other: break;
  }
  return ScriptWrite::Kind::change;
}

}  // namespace

struct ScriptRanks::Message {
  // The last two are from rank 0.
  enum class Kind { write, closed, line, exited, go_on, report };
  Kind kind = Kind::write;
  ScriptWrite write;
  int line = 0;
  RunId run_id = 0;
  int sender = 0;
  void fields(auto& visit) { visit(kind, write, line, run_id, sender); }
};

ScriptRanks::ScriptRanks(TrialRun& run, const std::string& resumed)
    : run_(run),
      gate_("hpsweep-saves-" + random_name(), run.directory(),
            run.context().config.trial.entry.checkpoint, resumed) {}

void ScriptRanks::send(int world_rank, Message message) const {
  RankContext& context = run_.context();
  message.run_id = context.activity.run_id;
  message.sender = context.world.rank();
  context.world.send(world_rank, between_scripts, encode(message));
}

std::optional<ScriptRanks::Message> ScriptRanks::receive_message() {
  RankContext& context = run_.context();
  if (context.comm().size() == 1) return std::nullopt;
  while (const auto envelope = context.world.receive(between_scripts)) {
    auto message = decode<Message>(envelope->bytes);
    if (message.run_id == context.activity.run_id) return message;
  }
  return std::nullopt;
}

void ScriptRanks::tell_root(Message message) const {
  send(run_.context().slot().front().rank, std::move(message));
}

std::optional<ScriptRanks::Call> ScriptRanks::receive_own() {
  using tracing::Access;
  const std::string& pattern = run_.context().config.trial.entry.checkpoint;
  while (const auto call = gate_.receive()) {
    if (call->access == Access::read || call->access == Access::change) read_ = Read::checkpoint;
    if (call->access == Access::read_other) read_ = std::max(read_, Read::other_files);
    if (call->access != Access::read && call->access != Access::read_other) {
      return Call{{write_kind(call->access),
                   call->path.substr(0, tracing::checkpoint_length(pattern, call->path)),
                   call->path, run_.is_root() && call->rank == 0,
                   std::max(run_.context().comm().size(), call->world_size) > 1},
                  call->waited_seconds};
    }
    gate_.release();
  }
  return std::nullopt;
}

void ScriptRanks::hear_from_peers() {
  while (auto message = receive_message()) {
    if (message->kind == Message::Kind::write) {
      peers_writes_.emplace_back(message->sender, std::move(message->write));
      have_peers_written_ = true;
    } else if (message->kind == Message::Kind::line) {
      ++peers_lines_[message->sender];
    } else {
      writing_peers_.erase(message->sender);
      if (message->kind == Message::Kind::exited) exited_peers_.insert(message->sender);
    }
  }
}

std::optional<ScriptRanks::Call> ScriptRanks::receive() {
  hear_from_peers();
  if (peers_writes_.empty()) return receive_own();
  auto [peer, write] = std::move(peers_writes_.front());
  peers_writes_.pop_front();
  waiting_peer_ = peer;
  return Call{std::move(write)};
}

void ScriptRanks::await_closing() {
  constexpr double most_seconds = 5;
  for (const Backoff backoff; !writing_peers_.empty() && backoff.waited() < most_seconds;
       backoff.pause())
    hear_from_peers();
}

void ScriptRanks::release() {
  const auto peer = std::exchange(waiting_peer_, {});
  if (!peer) return gate_.release();
  writing_peers_.insert(*peer);
  send(*peer, {Message::Kind::go_on});
}

bool ScriptRanks::is_writing() { return gate_.is_writing() || !writing_peers_.empty(); }

bool ScriptRanks::have_peers_exited() const {
  return std::ssize(exited_peers_) == run_.context().comm().size() - 1;
}

bool ScriptRanks::have_peers_printed(int line) const {
  return std::ranges::all_of(peers_lines_, [&](const auto& peer) {
    return peer.second >= line || exited_peers_.contains(peer.first);
  });
}

void ScriptRanks::let_peers_report(int line) const {
  for (const auto& [peer, lines] : peers_lines_) send(peer, {Message::Kind::report, {}, line});
}

void ScriptRanks::follow_root() {
  while (const auto message = receive_message()) {
    if (message->kind == Message::Kind::report) {
      last_line_to_report_ = message->line;
    } else {
      gate_.release();
      awaits_root_ = false;
      root_thinks_writing_ = true;
    }
  }
  if (awaits_root_) return;
  auto call = receive_own();
  if (root_thinks_writing_ && !gate_.is_writing()) {
    tell_root({Message::Kind::closed});
    root_thinks_writing_ = false;
  }
  if (!call) return;
  tell_root({Message::Kind::write, std::move(call->write)});
  awaits_root_ = true;
}

void ScriptRanks::tell_of_line() const { tell_root({Message::Kind::line}); }

void ScriptRanks::tell_of_exit() const { tell_root({Message::Kind::exited}); }

}  // namespace hpsweep
