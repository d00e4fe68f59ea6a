#include "launcher/worker/run/trial_run.hpp"

#include <algorithm>
#include <map>
#include <system_error>
#include <variant>

#include "core/base/backoff.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/trial_files.hpp"
#include "launcher/worker/run/full_gpu.hpp"
#include "sweep/history/asked_space.hpp"

namespace hpsweep {
namespace {

constexpr const char* in_trial_code = "in the trial's code";

const char* waiting_text(action::Wait::For what) {
  switch (what) {
    case action::Wait::For::root: return "waiting for the report of the trial's rank 0";
    case action::Wait::For::peers: return "waiting for the reports of the trial's other ranks";
    case action::Wait::For::coordinator: break;
  }
  return "waiting for the coordinator";
}

std::string out_of_step_cause(const std::vector<slurm::RankPlan>& slot,
                              const std::vector<std::string>& steps) {
  std::map<std::string, std::vector<RankLocation>> ranks;
  for (std::size_t i = 0; i < steps.size(); ++i)
    ranks[steps[i]].push_back({slot[i].rank, slot[i].node});
  std::vector<std::string> parts;
  for (const std::string& step : steps) {
    if (const auto group = ranks.extract(step))
      parts.push_back(fmt::format("{} reached {}", ranks_and_nodes(group.mapped()), step));
  }
  return fmt::format("its ranks fell out of step: {}; every rank must make the same calls",
                     join(parts, ", but "));
}

std::pair<Outcome, std::string> failure_of_current_exception() {
  try {
    throw;
  } catch (const TrialOver&) {
    // Only if a runner threw it with no reason known is there anything left to say.
    return {Outcome::failed, "it was cut off"};
  } catch (const DamagedCheckpoint& error) {
    return {Outcome::lost_checkpoint, error.what()};
  } catch (const StorageFault& error) {
    return {Outcome::storage_fault, error.what()};
  } catch (const std::system_error& error) {
    return {means_full_disk(error.code()) ? Outcome::out_of_space : Outcome::failed, error.what()};
  } catch (const std::bad_alloc&) {
    return {Outcome::failed,
            "out of memory; ask for more memory, or shrink the model or the batch"};
  } catch (const std::exception& error) {
    return {Outcome::failed, error.what()};
  } catch (...) {
    return {Outcome::failed, "it threw something that is not a std::exception"};
  }
}

void hide_secrets(const Secrets& secrets, Value& value);

void hide_secrets(const Secrets& secrets, Params& table) {
  for (auto& [name, value] : table) {
    name = secrets.hidden_in(name);
    hide_secrets(secrets, value);
  }
}

void hide_secrets(const Secrets& secrets, Value& value) {
  if (auto* text = std::get_if<std::string>(&value.data)) *text = secrets.hidden_in(*text);
  if (auto* table = std::get_if<Value::Table>(&value.data)) hide_secrets(secrets, *table);
  if (auto* list = std::get_if<Value::List>(&value.data)) {
    for (Value& item : *list) hide_secrets(secrets, item);
  }
}

// A name that the config spells out is no secret, and the ranking needs it.
Metrics without_secrets(const RankContext& context, Metrics metrics) {
  const Objective& objective = context.config.objective;
  for (auto& [name, value] : metrics) {
    std::string shown = context.secrets.hidden_in(name);
    if (shown != name && name != objective.metric && name != objective.progress.name &&
        std::ranges::count(objective.other_metrics(), name) == 0)
      name = std::move(shown);
  }
  return metrics;
}

}  // namespace

TrialRun::TrialRun(RankContext& context, Capture& capture, StartRun start)
    : context_(context),
      capture_(capture),
      machine_(context.config, std::move(start), context.comm().rank(),
               context.seat.load()->silent_peers, steady_seconds()),
      checkpointer_(context, machine_.id(), assignment(), [this] {
        const auto [outcome, cause] = failure_of_current_exception();
        return explained(outcome, cause);
      }) {
  context_.activity.epoch = machine_.epochs_done() + 1;
  set_doing(in_trial_code);
  context_.comm().begin_trial([this] { heartbeat(); });
}

fs::path TrialRun::directory() const {
  return context_.config.directory / layout::trial_directory(assignment().trial);
}

void TrialRun::set_doing(const char* doing) const {
  context_.activity.doing = doing;
  ++context_.activity.heartbeats;
}

void TrialRun::heartbeat() {
  if (over_ || cancelled()) throw TrialOver();
  context_.activity.heartbeats.fetch_add(1, std::memory_order_relaxed);
}

void TrialRun::warn(std::string text) const {
  text = context_.secrets.hidden_in(text);
  send_to_coordinator(context_.world, Warning{std::move(text)});
}

// The machine, once it knows what the monitor's thread has heard.
RunMachine& TrialRun::machine() {
  if (cancelled()) machine_.cancel();
  if (context_.activity.winding_down) machine_.wind_down();
  if (context_.activity.awaits_replies == machine_.id()) machine_.await_replies();
  return machine_;
}

void TrialRun::poll_messages() {
  while (const auto message = context_.world.receive(to_worker))
    machine_.receive(decode<ToWorker>(message->bytes));
  if (const auto news = machine().news_for_peers(steady_seconds())) perform(*news);
}

Action TrialRun::next_action() {
  try {
    return machine().next(steady_seconds());
  } catch (const Misfit& error) {
    halt_sweep(error.what());
  }
}

void TrialRun::drive() {
  std::optional<Backoff> waiting;
  for (bool goes_on = true; goes_on;) {
    const Action next = next_action();
    over_ = machine_.over();
    std::visit(
        [&]<class Held>(const Held& held) {
          if constexpr (std::same_as<Held, action::Return>) {
            goes_on = false;
          } else if constexpr (std::same_as<Held, action::Unwind>) {
            throw TrialOver();
          } else if constexpr (std::same_as<Held, action::Wait>) {
            if (waiting) {
              const double began = steady_seconds();
              context_.world.wait_for_message(to_worker, waiting->next_sleep());
              if (held.what == action::Wait::For::coordinator && attend_ && attend_())
                machine_.trained_on_for(steady_seconds() - began);
            } else {
              waiting.emplace();
              set_doing(waiting_text(held.what));
            }
            poll_messages();
          } else {
            waiting.reset();
            perform(held);
          }
        },
        next);
  }
}

void TrialRun::perform(const action::Send& send) const {
  send_to_coordinator(context_.world, send.message);
}

void TrialRun::perform(const action::SendToPeers& send) const {
  for (std::size_t i = 1; i < context_.slot().size(); ++i)
    send_to_worker(context_.world, context_.slot()[i].rank, send.message);
}

void TrialRun::perform(const action::SendToRoot& send) const {
  send_to_worker(context_.world, context_.slot().front().rank, send.message);
}

void TrialRun::perform(const action::LoadCheckpoint& load) {
  set_doing("reading its checkpoint");
  CheckpointReader reader = checkpointer_.open(load.checkpoint);
  load_(reader);
}

void TrialRun::perform(const action::WriteCheckpoint& write) {
  set_doing("writing a checkpoint");
  if (write.in_background) {
    checkpointer_.start_write(write, *state_);
    return machine_.checkpoint_copied();
  }
  const double began = steady_seconds();
  Checkpoint checkpoint = checkpointer_.write(write, *state_);
  const double now = steady_seconds();
  machine_.checkpoint_saved(std::move(checkpoint), now - began, now);
}

void TrialRun::perform(const action::AwaitWrite& /*wait*/) {
  set_doing("writing a checkpoint");
  checkpointer_.await_write();
}

// Rank 0 syncs the checkpoint's files, but cannot reach what another node has yet to write out.
std::string TrialRun::saved_by_this_rank(const fs::path& path) const {
  if (context_.placement.self.node != context_.slot().front().node)
    sync_file_system(context_.config.directory);
  std::error_code unknown;
  return path.empty() ? "" : fs::weakly_canonical(path, unknown).string();
}

void TrialRun::perform(const action::SaveUserCheckpoint& /*save*/) {
  set_doing("writing a checkpoint");
  machine_.code_has_saved(saved_by_this_rank(save_user_checkpoint_()));
}

void TrialRun::perform(const action::AdoptCheckpoint& adopt) {
  set_doing("writing a checkpoint");
  Checkpoint checkpoint = adopt_checkpoint(context_.config, assignment().trial, adopt.path);
  checkpoint.ranks = context_.comm().size();
  checkpoint.needs_same_ranks =
      needs_same_ranks_.value_or(adopt.from_several_ranks && has_file_for_each_rank(adopt.path));
  machine_.checkpoint_adopted(std::move(checkpoint));
}

void TrialRun::perform(const action::Synchronize& step) {
  set_doing(in_trial_code);
  context_.comm().agree(step.step);
}

void TrialRun::enter_loop(StateSource* state, Load load, std::optional<int> count) {
  try {
    machine().enter_loop(state != nullptr, count);
  } catch (const Misfit& error) {
    halt_sweep(error.what());
  }
  state_ = state;
  load_ = std::move(load);
  drive();
}

int TrialRun::next_epoch() {
  machine().next_epoch();
  drive();
  set_doing(in_trial_code);
  if (machine_.expects_copy(steady_seconds())) checkpointer_.reserve(state_size_);
  if (machine_.iteration() > 0) context_.activity.epoch = machine_.iteration();
  return machine_.iteration();
}

void TrialRun::break_loop() {
  machine().break_loop();
  drive();
  set_doing(in_trial_code);
}

void TrialRun::report(const Metrics& metrics, const ReportOptions& options) {
  heartbeat();
  if (const auto problem = context_.files.before_report()) halt_sweep(*problem);
  std::optional<std::string> file;
  if (options.checkpoint) file = saved_by_this_rank(*options.checkpoint);
  if (context_.comm().size() > 1) poll_messages();
  save_user_checkpoint_ = options.save_user_checkpoint;
  Position position = options.position;
  if (machine_.has_own_loop() && !options.last)
    position = self_resume_.place(metrics, position, context_.files.has_read_leftovers());
  if (const auto warning = self_resume_.take_warning(); warning && is_root()) warn(*warning);
  machine().report(without_secrets(context_, metrics),
                   {.position = position,
                    .last = options.last,
                    .saves = {std::move(file), options.may_save, !!save_user_checkpoint_}},
                   steady_seconds());
  drive();
  set_doing(in_trial_code);
  if (machine_.has_own_loop()) context_.activity.epoch = machine_.epochs_done() + 1;
}

void TrialRun::note(Params notes) {
  hide_secrets(context_.secrets, notes);
  machine().note(std::move(notes));
  drive();
}

void TrialRun::skip(std::string reason, Outcome outcome) {
  reason = context_.secrets.hidden_in(reason);
  machine().skip(std::move(reason), outcome);
  drive();
}

void TrialRun::asked(const std::string& name, const Value& value,
                     const Distribution& distribution) const {
  if (!is_sound(distribution)) {
    hpsweep::fail(
        "the range of {} is past the limits of [params]; give it finite ends, and for "
        "whole numbers ends within 2^52",
        name);
  }
  if (!is_root()) return;
  send_to_coordinator(context_.world,
                      Ask{machine_.id(), {assignment().trial, name, value, distribution}});
}

void TrialRun::store_attribute(std::string scope, std::string key, const std::string& json) const {
  if (!is_root()) return;
  Attribute attribute{assignment().trial, std::move(scope), std::move(key),
                      context_.secrets.hidden_in(json)};
  send_to_coordinator(context_.world, StoreAttribute{machine_.id(), std::move(attribute)});
}

void TrialRun::curtail(const std::string& error) const {
  send_to_coordinator(context_.world, Curtail{machine_.id(), context_.secrets.hidden_in(error)});
}

std::optional<fs::path> TrialRun::user_checkpoint() const {
  const auto& from = assignment().resume_from;
  if (!from || !from->is_users()) return std::nullopt;
  fs::path path = context_.config.directory / from->file;
  std::error_code unknown;
  if (!fs::exists(path, unknown))
    throw DamagedCheckpoint(fmt::format("the checkpoint {} is missing", path.string()));
  return path;
}

bool TrialRun::should_checkpoint() {
  poll_messages();
  if (context_.config.trial.entry.kind != Entry::Kind::command) {
    machine().ask_should_checkpoint(steady_seconds());
    drive();
    set_doing(in_trial_code);
  }
  return machine_.should_checkpoint();
}

bool TrialRun::root_has_left() {
  if (context_.comm().size() > 1) poll_messages();
  return machine_.root_has_left();
}

void TrialRun::returned() {
  machine().returned();
  drive();
}

// Any thread may call it.
RunEnded TrialRun::explained(Outcome outcome, const std::string& cause) const {
  if (outcome != Outcome::failed && outcome != Outcome::out_of_space)
    return {machine_.id(), outcome, cause};
  if (const auto full = why_disk_is_full(context_.config.directory)) {
    return {machine_.id(), Outcome::storage_fault,
            fmt::format("trial {} could not go on ({}), and is paused: {}", assignment().trial,
                        first_line(cause, 300), *full)};
  }
  return {machine_.id(), tells_of_full_gpu(cause) ? Outcome::out_of_gpu_memory : outcome,
          context_.name() + ": " + cause};
}

void TrialRun::fail(Outcome outcome, const std::string& cause) {
  // Ranks that are out of step learn the cause together, in finish().
  if (machine().over() || context_.comm().out_of_step() || root_has_left()) return;
  capture_.flush();  // Its last words go into the log before the cause.
  const RunEnded end = explained(outcome, context_.secrets.hidden_in(cause));
  machine_.fail(end.outcome, end.cause);
  drive();
}

void TrialRun::fail_with_current_exception() {
  const auto [outcome, cause] = failure_of_current_exception();
  fail(outcome, cause);
}

void TrialRun::halt_sweep(const std::string& cause) {
  send_to_coordinator(context_.world, Halt{context_.secrets.hidden_in(cause)});
  fail(Outcome::paused, "");
  throw TrialOver();
}

void TrialRun::finish() {
  capture_.flush();
  set_doing("waiting for the trial's other ranks to end");
  const auto end = context_.comm().end_trial(machine().knows_why_it_ended());
  if (!end.explained && !context_.comm().out_of_step()) {
    try {
      machine_.all_returned();
      drive();
    } catch (...) {
      fail_with_current_exception();
    }
  }
  machine_.finish(end.explained,
                  end.steps.empty() ? "" : out_of_step_cause(context_.slot(), end.steps),
                  std::move(unread_));
  drive();
  checkpointer_.clean_up();
  set_doing("cleaning up");
}

void TrialRun::release() {
  if (is_root()) send_to_coordinator(context_.world, machine_.release());
}

}  // namespace hpsweep
