#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <iterator>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "hpsweep/communicator.hpp"
#include "hpsweep/dataset.hpp"
#include "hpsweep/state.hpp"
#include "hpsweep/value.hpp"

// Defines a plugin's training function, which runs on every rank of each trial:
//
//   HPSWEEP_TRIAL(trial) { trial.report({{"loss", f(trial.param<double>("x"))}}); }
#define HPSWEEP_TRIAL(name)                                     \
  HPSWEEP_EXPORT const int hpsweep_abi = ::hpsweep::plugin_abi; \
  HPSWEEP_EXPORT void hpsweep_trial(::hpsweep::Trial& name) /* NOLINT(*-macro-parentheses) */

// Says that the plugin calls trial.data(), so that a config without [data] is refused at once.
#define HPSWEEP_USES_DATA HPSWEEP_EXPORT const int hpsweep_uses_data = 1

#define HPSWEEP_EXPORT extern "C" __attribute__((visibility("default")))

// Only a plugin that calls epochs() has this symbol, so hpsweep knows before it runs the plugin.
HPSWEEP_EXPORT inline const int hpsweep_calls_epochs = 1;

namespace hpsweep {

// Rises whenever a plugin has to be compiled again.
constexpr int plugin_abi = 3;

// Something for trial.epochs() to save and restore.
struct Stateful {
  std::string key;
  std::function<void(StateWriter&)> save;
  std::function<void(StateReader&)> load;
};

template <class T>
Stateful named(const std::string& key, T& object) {
  return {key, [key, &object](StateWriter& writer) { save_state(writer, key, object); },
          [key, &object](StateReader& reader) { load_state(reader, key, object); }};
}

// As named(), for what may differ between ranks without binding a resume to their number.
template <class T>
Stateful loose(const std::string& key, T& object) {
  return {key,
          [key, &object](StateWriter& writer) {
            detail::MarkingWriter marking(writer, {{}, StatePiece::Kind::loose});
            save_state(marking, key, object);
          },
          named(key, object).load};
}

// For a vector or a tensor that is this rank's part of an array of the shape `whole`, and begins at
// the index `start`. A resume on any number of ranks fills the part that each then has.
template <class T>
Stateful sharded(const std::string& key, T& part, std::vector<std::int64_t> whole,
                 std::vector<std::int64_t> start) {
  const StatePiece place{{}, StatePiece::Kind::shard, std::move(whole), std::move(start)};
  return {key,
          [key, place, &part](StateWriter& writer) {
            detail::MarkingWriter marking(writer, place);
            save_state(marking, key, part);
          },
          [key, place, &part](StateReader& reader) {
            detail::ShardReader cutting(reader, place);
            load_state(cutting, key, part);
          }};
}

class Trial {
 public:
  class Epochs;

  virtual ~Trial() = default;

  // T is bool, a number, std::string, or a std::vector of those.
  template <class T>
  T param(std::string_view name) {
    const Value* value = find_param(name);
    if (!value) reject_param(name, "");
    return convert<T>(name, *value);
  }

  // With the value to use where the config has none, or its `when` does not hold.
  template <class T>
  T param(std::string_view name, T fallback) {
    const Value* value = find_param(name);
    return value ? convert<T>(name, *value) : std::move(fallback);
  }

  // One of `words`, which the config may write in any letter case. The first is the default.
  virtual std::string keyword(std::string_view name, const std::vector<std::string>& words) = 0;

  // The epochs to train, from 1. It restores the objects after a resume, checkpoints them, and
  // ends when the trial is told to. Pass models, optimizers and named("key", object).
  template <class... Objects>
  [[nodiscard]] Epochs epochs(Objects&&... objects);
  // The same, with at most `count` epochs.
  template <std::integral Count, class... Objects>
  [[nodiscard]] Epochs epochs(Count count, Objects&&... objects);

  // Rank 0's report counts. Outside epochs() it throws to end a trial that was stopped.
  virtual void report(const Metrics& metrics) = 0;

  // A sign of life for the watchdog, in a long stretch without batches, collectives or output.
  // Throws if the trial has failed on another rank, or was cut off.
  virtual void heartbeat() = 0;

  [[nodiscard]] virtual int id() const = 0;
  [[nodiscard]] virtual std::uint64_t seed() const = 0;  // The same on all its ranks.
  // Differs by epoch and rank. Seed your own generators with it, and a resume gives the same bits.
  [[nodiscard]] virtual std::uint64_t epoch_seed() const = 0;
  [[nodiscard]] virtual std::optional<int> max_epochs() const = 0;
  // In the unit of sweep.progress: at the latest report, also of an earlier run, and the limit.
  [[nodiscard]] virtual double progress() const = 0;
  [[nodiscard]] virtual std::optional<double> max_progress() const = 0;
  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int world_size() const = 0;
  [[nodiscard]] virtual int threads() const = 0;
  [[nodiscard]] virtual const std::vector<int>& gpus() const = 0;  // CUDA ordinals.

  // A directory for this trial's own files, created by the first call.
  virtual std::filesystem::path dir() = 0;
  virtual const Dataset& data() = 0;

  virtual Communicator& communicator() = 0;      // MPI, for host memory.
  virtual Communicator& gpu_communicator() = 0;  // NCCL, for memory on gpus()[0].

  // HDF5 is not thread-safe: hold this around calls of your own, and around nothing else.
  [[nodiscard]] virtual std::unique_lock<std::timed_mutex> lock_hdf5() = 0;

 protected:
  virtual const Value* find_param(std::string_view name) = 0;
  // `wanted` is empty if the parameter is missing.
  [[noreturn]] virtual void reject_param(std::string_view name, std::string_view wanted) = 0;
  // `symbol` is passed only so that the compiler keeps it.
  virtual void enter_loop(std::optional<std::int64_t> count, std::vector<Stateful> objects,
                          const int* symbol) = 0;
  virtual int next_epoch() = 0;  // 0 after the last.
  virtual void leave_loop(bool by_exception) = 0;

 private:
  template <class T>
  T convert(std::string_view name, const Value& value) {
    const auto* integer = std::get_if<std::int64_t>(&value.data);
    const auto* real = std::get_if<double>(&value.data);
    if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::string>) {
      if (const auto* held = std::get_if<T>(&value.data)) return *held;
      reject_param(name, std::is_same_v<T, bool> ? "true or false" : "text");
    } else if constexpr (std::is_floating_point_v<T>) {
      if (integer || real) return integer ? static_cast<T>(*integer) : static_cast<T>(*real);
      reject_param(name, "a number");
    } else if constexpr (std::is_integral_v<T>) {
      const bool in_reach = real && *real > -0x1p63 && *real < 0x1p63;
      const std::int64_t whole = integer    ? *integer
                                 : in_reach ? static_cast<std::int64_t>(*real)
                                            : 0;
      const bool exact = integer || (in_reach && static_cast<double>(whole) == *real);
      if (exact && std::in_range<T>(whole)) return static_cast<T>(whole);
      reject_param(name, exact ? "a whole number that fits its type" : "a whole number");
    } else {
      const auto* list = std::get_if<Value::List>(&value.data);
      if (!list) reject_param(name, "a list");
      T items;
      for (const Value& item : *list) items.push_back(convert<typename T::value_type>(name, item));
      return items;
    }
    std::terminate();  // Compilers do not trust [[noreturn]] on a virtual function.
  }
};

// The range that Trial::epochs returns.
class Trial::Epochs {
 public:
  class Iterator {
   public:
    explicit Iterator(Trial& trial) : trial_(&trial), epoch_(trial.next_epoch()) {}
    int operator*() const { return epoch_; }
    void operator++() { epoch_ = trial_->next_epoch(); }
    bool operator==(std::default_sentinel_t) const { return epoch_ == 0; }

   private:
    Trial* trial_;
    int epoch_;
  };

  Epochs(Trial& trial, std::optional<std::int64_t> count, std::vector<Stateful> objects)
      : trial_(trial) {
    trial_.enter_loop(count, std::move(objects), &hpsweep_calls_epochs);
  }
  Epochs(const Epochs&) = delete;
  Epochs& operator=(const Epochs&) = delete;
  // After a `break` this is the last moment at which the objects can be saved.
  ~Epochs() noexcept(false) { trial_.leave_loop(std::uncaught_exceptions() > exceptions_); }

  Iterator begin() { return Iterator(trial_); }
  static std::default_sentinel_t end() { return {}; }

 private:
  Trial& trial_;
  int exceptions_ = std::uncaught_exceptions();
};

// hpsweep/torch.hpp adds overloads that name a model and an optimizer.
inline Stateful stateful(Trial& /*trial*/, Stateful object) { return object; }

template <class... Objects>
Trial::Epochs Trial::epochs(Objects&&... objects) {
  return Epochs(*this, std::nullopt, {stateful(*this, objects)...});
}

template <std::integral Count, class... Objects>
Trial::Epochs Trial::epochs(Count count, Objects&&... objects) {
  return Epochs(*this, static_cast<std::int64_t>(count), {stateful(*this, objects)...});
}

}  // namespace hpsweep
