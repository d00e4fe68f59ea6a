#include "launcher/runners/python_trial.hpp"

#include <numeric>

#include "core/base/text.hpp"
#include "core/checkpoint/checkpoint.hpp"
#include "launcher/children/blame.hpp"

namespace hpsweep {
namespace {

std::size_t bytes_in(const ArrayType& type) {
  return std::accumulate(type.shape.begin(), type.shape.end(), size_of(type.dtype),
                         std::multiplies<>());
}

}  // namespace

void PythonTrial::check_patience() {
  // A rank that does not report is by now in a collective that the leader will never join.
  constexpr double seconds_to_follow = 1;
  const double now = steady_seconds();
  if (!due_by_ && session_.leader_has_left()) due_by_ = now + seconds_to_follow;
  if (session_.cancelled() || (due_by_ && now > *due_by_)) throw TrialOver();
}

client::Said PythonTrial::receive() {
  client::Said message = interpreter_.receive(idle_);
  ++session_.seat().activity.signs_of_life;
  if (const auto* failed = std::get_if<client::Failed>(&message))
    blame_child(session_, interpreter_.child(), failed->cause);
  check_patience();
  return message;
}

// The function is unwound by an exception, so that the interpreter can serve the next trial.
void PythonTrial::answer(const std::function<client::Answer()>& request) {
  try {
    if (!over_) return interpreter_.send(request(), idle_);
  } catch (const TrialOver&) {
    if (session_.failed() || session_.seat().link.out_of_step()) throw;
    over_ = true;
    due_by_ = steady_seconds() + session_.seat().config.trial.entry.stop_grace;
  }
  interpreter_.send(client::Over{}, idle_);
}

void PythonTrial::report(const client::Report& message) {
  Session::ReportOptions options{.last = message.last, .may_save = message.may_save};
  if (!message.checkpoint.empty()) options.checkpoint = message.checkpoint;
  if (message.saves_on_request) {
    options.save_own = [this] {
      interpreter_.send(client::SaveOwn{}, idle_);
      while (true) {
        const client::Said said = receive();
        if (const auto* served = std::get_if<client::Served>(&said)) return fs::path(served->path);
      }
    };
  }
  session_.report(message.metrics, options);
}

void PythonTrial::save(StateWriter& writer) {
  interpreter_.send(client::Save{}, idle_);
  std::string bytes;
  for (client::Said said; !std::holds_alternative<client::Served>(said = receive());) {
    const auto* array = std::get_if<client::Array>(&said);
    if (array == nullptr) continue;
    interpreter_.receive_bytes(bytes, bytes_in(array->type), idle_);
    writer.write(array->key, array->type, bytes.data());
  }
}

void PythonTrial::load(StateReader& reader) {
  interpreter_.send(client::Load{}, idle_);
  std::string bytes;
  for (client::Said said; !std::holds_alternative<client::Served>(said = receive());) {
    const auto* read = std::get_if<client::Read>(&said);
    if (read == nullptr) continue;
    const auto type = reader.find(read->key);
    if (!type) throw DamagedCheckpoint(fmt::format("the checkpoint has no {}", read->key));
    bytes.resize(bytes_in(*type));
    reader.read(read->key, *type, bytes.data());
    interpreter_.send(client::Array{read->key, *type}, idle_);
    interpreter_.send_bytes(bytes, idle_);
  }
}

void PythonTrial::serve(const client::Begin& begin) {
  using client::Answer;
  interpreter_.send(begin, idle_);
  for (client::Said said; !std::holds_alternative<client::Done>(said = receive());) {
    if (const auto* message = std::get_if<client::Report>(&said)) {
      answer([&] { return report(*message), Answer{}; });
    } else if (std::holds_alternative<client::Next>(said)) {
      answer([&] {
        return Answer{session_.next_epoch(), static_cast<std::int64_t>(session_.epoch_seed())};
      });
    } else if (std::holds_alternative<client::Wish>(said)) {
      answer([&] {
        return Answer{session_.wants_own_checkpoint(), session_.needs_checkpoint_within_epoch()};
      });
    } else if (const auto* enter = std::get_if<client::Enter>(&said)) {
      const Session::Save save_state = [this](StateWriter& writer) { save(writer); };
      answer([&] {
        session_.enter_loop(enter->has_state ? save_state : nullptr,
                            [this](StateReader& reader) { load(reader); });
        return Answer{};
      });
    } else if (std::holds_alternative<client::Leave>(said)) {
      answer([&] { return session_.break_loop(Session::Break::alone), Answer{}; });
    } else if (const auto* warning = std::get_if<client::Warn>(&said)) {
      tell_coordinator(session_.seat().world, Warning{first_line(warning->text, 500)});
    }
  }
  returned_ = true;
  if (over_) throw TrialOver();
}

}  // namespace hpsweep
