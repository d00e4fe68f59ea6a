#include "launcher/worker/runners/plugin_trial.hpp"

#include <set>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/shape.hpp"
#include "core/hdf5/file.hpp"
#include "launcher/worker/runners/told_length.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {
namespace {

// A plugin that catches every exception must not hide a failure of hpsweep's own steps.
template <class Call>
auto failing_trial_on_error(TrialRun& run, Call call) {
  try {
    return call();
  } catch (...) {
    run.fail_with_current_exception();
    throw;
  }
}

}  // namespace

TrialRun& PluginTrial::run() const {
  TrialRun* run = run_;
  if (run == nullptr) fail("trial {} has ended, and its Trial can no longer be used", id_);
  return *run;
}

void PluginTrial::end() {
  run_ = nullptr;
  objects_ = std::vector<Stateful>();
}

// An exception would end the whole job if it came on a thread that catches none.
void PluginTrial::heartbeat() {
  if (TrialRun* run = run_) run->heartbeat();
}

std::vector<std::string> PluginTrial::unread() const {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < read_.size(); ++i) {
    if (!read_[i]) names.push_back(run().assignment().params[i].name);
  }
  return names;
}

const Value* PluginTrial::find_param(std::string_view name) {
  const Params& params = run().assignment().params;
  const auto found = std::ranges::find(params, name, &Value::Entry::name);
  if (found == params.end()) return nullptr;
  read_[found - params.begin()] = true;
  return is_none(found->value) ? nullptr : &found->value;
}

void PluginTrial::reject_param(std::string_view name, std::string_view wanted) {
  if (const Value* value = find_named(run().assignment().params, name)) {
    if (is_none(*value))
      fail("params.{} is None, but the plugin has no fallback for it; give it a value", name);
    fail("params.{} is {}, but the plugin needs {}", name, first_line(to_toml(*value), 60), wanted);
  }
  const auto near = nearest_word(name, unread());
  fail("the plugin needs the parameter {}; add it under [params]{}", name,
       near ? fmt::format(", or correct {}", *near) : "");
}

std::string PluginTrial::keyword(std::string_view name, const std::vector<std::string>& words) {
  const Value* value = find_param(name);
  if (value == nullptr) return words.at(0);
  for (const std::string& word : words) {
    if (lower_case(word) == lower_case(trim(to_plain_text(*value)))) return word;
  }
  reject_param(name, "one of " + join(words));
}

void PluginTrial::report(const Metrics& metrics) {
  if (run_ == nullptr) {
    return send_to_coordinator(world_,
                               Warning{"a report came after its trial had ended, and was dropped; "
                                       "join the trial's threads before it returns"});
  }
  const Objective& objective = run().context().config.objective;
  const bool has_metric = find_named(metrics, objective.metric) != nullptr;
  if (held_ && !has_metric) {
    heartbeat();
    return merge(*held_, metrics);
  }
  send_held_report(Place::unknown);
  if (has_metric && !std::exchange(has_begun_, true) && tools_.calls_epochs) {
    heartbeat();
    held_ = metrics;
    return;
  }
  // Nothing shows whether a loop that knows its length ends, so it gets one report more.
  const bool overruns = has_metric && run().is_complete() && !std::exchange(has_overrun_, true);
  const ToldLength told{knows_max_epochs_, knows_max_progress_};
  send_report(metrics, overruns ? told.place(run()) : Place::unknown);
}

void PluginTrial::send_report(const Metrics& metrics, Place place) {
  failing_trial_on_error(run(), [&] { run().report(metrics, {.position = {.place = place}}); });
}

void PluginTrial::send_held_report(Place place) {
  if (const auto metrics = std::exchange(held_, std::nullopt)) send_report(*metrics, place);
}

void PluginTrial::call(void (*train)(Trial&)) {
  try {
    train(*this);
  } catch (const TrialOver&) {
    throw;
  } catch (...) {
    send_held_report(Place::unknown);
    throw;
  }
  send_held_report(Place::unknown);
}

std::optional<int> PluginTrial::max_epochs() const {
  knows_max_epochs_ = true;
  return run().max_epochs();
}

// A report that is held has not reached the run yet.
double PluginTrial::progress() const {
  const Progress& kind = run().context().config.objective.progress;
  const double* held = held_ ? find_named(*held_, kind.name) : nullptr;
  return held != nullptr && kind.kind == Progress::Kind::metric ? *held : run().progress();
}

std::optional<double> PluginTrial::max_progress() const {
  knows_max_progress_ = true;
  return run().max_progress();
}

std::filesystem::path PluginTrial::dir() {
  make_directories(run().directory());
  return run().directory();
}

const Dataset& PluginTrial::data() {
  if (tools_.data == nullptr) fail("the plugin needs data; add [data] with its path");
  return *tools_.data;
}

Communicator& PluginTrial::gpu_communicator() {
  if (gpu_ == nullptr) gpu_ = &tools_.connect_gpu();
  return *gpu_;
}

std::unique_lock<std::timed_mutex> PluginTrial::lock_hdf5() {
  return std::unique_lock(hdf5_mutex());
}

void PluginTrial::save(StateWriter& writer) const {
  for (const Stateful& object : objects_) object.save(writer);
  if (tools_.framework == nullptr) return;
  tools_.framework->save_random_state(writer);
  const std::string states = tools_.framework->seeded_generators();
  if (states.empty()) return;
  writer.write_piece(generators_key,
                     {{DType::uint8, {std::ssize(states)}}, StatePiece::Kind::loose},
                     [&] { return states.data(); });
}

void PluginTrial::load(StateReader& reader) {
  for (const Stateful& object : objects_) object.load(reader);
  const auto type = reader.find(generators_key);
  stored_generators_.emplace(type ? byte_count(*type) : 0, '\0');
  if (type) reader.read(generators_key, *type, stored_generators_->data());
}

void PluginTrial::enter_loop(std::optional<std::int64_t> count, std::vector<Stateful> objects,
                             const int* /*symbol*/) {
  if (count && (*count < 1 || *count > 1'000'000'000))
    fail("epochs() was given the count {}; give a whole number from 1 to 1e9", *count);
  send_held_report(Place::before_training);
  has_begun_ = true;
  std::set<std::string_view> keys{"random", own_group};
  for (const Stateful& object : objects) {
    if (keys.insert(object.key).second) continue;
    fail(
        "two objects given to epochs() have the key {}; pass one as hpsweep::named(\"other\", "
        "object)",
        object.key);
  }
  objects_ = std::move(objects);
  failing_trial_on_error(run(), [&] {
    run().enter_loop(
        objects_.empty() ? nullptr : &state_, [this](StateReader& reader) { load(reader); }, count);
  });
}

int PluginTrial::next_epoch() {
  Framework* framework = tools_.framework;
  const int epoch = failing_trial_on_error(run(), [&] { return run().next_epoch(); });
  if (framework == nullptr) return epoch;
  if (const auto states = std::exchange(stored_generators_, std::nullopt)) {
    framework->restore_generators(*states, epoch_seed());
  } else {
    framework->reseed(epoch_seed());
  }
  return epoch;
}

void PluginTrial::leave_loop(bool by_exception) {
  // After an exception the objects may be in any state, so nothing more is saved.
  failing_trial_on_error(run(), [&] { by_exception ? run().abandon_loop() : run().break_loop(); });
}

}  // namespace hpsweep
