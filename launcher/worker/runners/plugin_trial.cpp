#include "launcher/worker/runners/plugin_trial.hpp"

#include <set>

#include "core/base/error.hpp"
#include "core/base/shape.hpp"
#include "core/hdf5/file.hpp"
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
  failing_trial_on_error(run(), [&] { run().report(metrics, {}); });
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

void PluginTrial::enter_loop(std::vector<Stateful> objects) {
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
    run().enter_loop(objects_.empty() ? nullptr : &state_,
                     [this](StateReader& reader) { load(reader); });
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
