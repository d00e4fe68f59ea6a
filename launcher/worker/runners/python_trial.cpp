#include "launcher/worker/runners/python_trial.hpp"

#include "core/base/shape.hpp"
#include "core/base/text.hpp"
#include "core/checkpoint/checkpoint.hpp"
#include "launcher/system/procfs.hpp"
#include "launcher/worker/runners/child_failure.hpp"

namespace hpsweep {

void PythonTrial::check_cancelled() {
  // A rank that does not report is by now in a collective that rank 0 will never join.
  constexpr double seconds_to_follow = 1;
  const double now = steady_seconds();
  if (!due_by_ && run_.root_has_left()) due_by_ = now + seconds_to_follow;
  if (run_.cancelled() || (due_by_ && now > *due_by_)) throw TrialOver();
}

client::FromClient PythonTrial::receive() {
  client::FromClient message = interpreter_.receive(idle_);
  ++run_.context().activity.heartbeats;
  if (const auto* failed = std::get_if<client::Failed>(&message))
    blame_child(run_, interpreter_.child(), failed->cause);
  check_cancelled();
  return message;
}

// Returns false if the run is over, and the function has to be unwound.
bool PythonTrial::attempt(const std::function<void()>& call) {
  try {
    if (!over_) call();
  } catch (const TrialOver&) {
    if (run_.failed() || run_.context().comm.out_of_step()) throw;
    over_ = true;
    due_by_ = steady_seconds() + run_.context().config.trial.entry.stop_grace;
  }
  return !over_;
}

// The function is unwound by an exception, so that the interpreter can serve the next trial.
void PythonTrial::answer(const std::function<client::Answer()>& request) {
  if (!attempt([&] { interpreter_.send(request(), idle_); }))
    interpreter_.send(client::Over{}, idle_);
}

void PythonTrial::report(const client::Report& message) {
  TrialRun::ReportOptions options{.last = message.last, .may_save = message.may_save};
  if (!message.checkpoint.empty()) options.checkpoint = message.checkpoint;
  if (message.saves_on_request) {
    options.save_user_checkpoint = [this] {
      interpreter_.send(client::SaveUserCheckpoint{}, idle_);
      while (true) {
        const client::FromClient received = receive();
        if (const auto* served = std::get_if<client::Served>(&received))
          return fs::path(served->path);
      }
    };
  }
  run_.report(message.metrics, options);
}

void PythonTrial::receive_array(std::span<char> bytes) {
  constexpr std::size_t piece_bytes = 256 << 10;
  for (std::string piece; !bytes.empty(); bytes = bytes.subspan(piece.size())) {
    interpreter_.receive_bytes(piece, std::min(piece_bytes, bytes.size()), idle_);
    std::ranges::copy(piece, bytes.begin());
  }
}

void PythonTrial::save(CheckpointWriter& writer) {
  interpreter_.send(client::Save{}, idle_);
  for (client::FromClient received;
       !std::holds_alternative<client::Served>(received = receive());) {
    if (const auto* array = std::get_if<client::Array>(&received)) {
      writer.write_fetched(array->key, array->type,
                           [&](std::span<char> bytes) { receive_array(bytes); });
    } else if (const auto* large = std::get_if<client::ArrayAt>(&received)) {
      writer.write_fetched(large->key, large->type, [&](std::span<char> bytes) {
        // A site may forbid this, as with Yama's ptrace_scope of 2.
        const bool copied = copy_in_parts(bytes.size(), [&](std::size_t offset, std::size_t count) {
          return read_memory_of(interpreter_.pid(), large->address + offset,
                                bytes.subspan(offset, count));
        });
        interpreter_.send(client::Answer{copied}, idle_);
        if (!copied) receive_array(bytes);
      });
    }
  }
}

void PythonTrial::load(StateReader& reader) {
  interpreter_.send(client::Load{}, idle_);
  std::string bytes;
  for (client::FromClient received;
       !std::holds_alternative<client::Served>(received = receive());) {
    const auto* read = std::get_if<client::Read>(&received);
    if (read == nullptr) continue;
    const auto type = reader.find(read->key);
    if (!type) throw DamagedCheckpoint(fmt::format("the checkpoint has no {}", read->key));
    bytes.resize(byte_count(*type));
    reader.read(read->key, *type, bytes.data());
    interpreter_.send(client::Array{read->key, *type}, idle_);
    interpreter_.send_bytes(bytes, idle_);
  }
}

void PythonTrial::serve(const client::Begin& begin) {
  using client::Answer;
  interpreter_.send(begin, idle_);
  client::FromClient received;
  while (!std::holds_alternative<client::Done>(received = receive())) {
    if (const auto* message = std::get_if<client::Report>(&received)) {
      answer([&] { return report(*message), Answer{run_.epochs_done(), run_.told_to_stop()}; });
    } else if (const auto* quick = std::get_if<client::QuickReport>(&received)) {
      attempt([&] { run_.report(quick->metrics, {.may_save = quick->may_save}); });
    } else if (std::holds_alternative<client::Next>(received)) {
      answer(
          [&] { return Answer{run_.next_epoch(), static_cast<std::int64_t>(run_.epoch_seed())}; });
    } else if (std::holds_alternative<client::ShouldCheckpoint>(received)) {
      answer([&] { return Answer{run_.should_checkpoint(), run_.must_checkpoint()}; });
    } else if (const auto* enter = std::get_if<client::Enter>(&received)) {
      const TrialRun::Save save_state = [this](CheckpointWriter& writer) { save(writer); };
      answer([&] {
        run_.enter_loop(enter->has_state ? save_state : nullptr,
                        [this](StateReader& reader) { load(reader); });
        return Answer{};
      });
    } else if (const auto* size = std::get_if<client::StateSize>(&received)) {
      run_.note_state_size(size->bytes);
    } else if (std::holds_alternative<client::Leave>(received)) {
      answer([&] { return run_.break_loop(TrialRun::Break::alone), Answer{}; });
    } else if (const auto* note = std::get_if<client::Note>(&received)) {
      answer([&] { return run_.note(note->notes), Answer{}; });
    } else if (const auto* skip = std::get_if<client::Skip>(&received)) {
      answer([&] { return run_.skip(skip->reason), Answer{}; });
    } else if (const auto* ask = std::get_if<client::Ask>(&received)) {
      run_.asked(ask->name, ask->value, ask->distribution);
    } else if (std::holds_alternative<client::Prune>(received)) {
      answer([&] { return run_.skip("", Outcome::pruned), Answer{}; });
    } else if (std::holds_alternative<client::Terminated>(received)) {
      answer([&]() -> Answer {
        run_.heartbeat();
        pause_if_rank_signalled(run_);
        fail("the function ended early, after a SIGTERM that only Python was sent");
      });
    } else if (const auto* warning = std::get_if<client::Warn>(&received)) {
      run_.warn(first_line(warning->text, 500));
    }
  }
  reusable_ = std::get<client::Done>(received).reusable;
}

}  // namespace hpsweep
