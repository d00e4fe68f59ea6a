#pragma once

#include "core/base/fields.hpp"
#include "hpsweep/state.hpp"
#include "launcher/worker/children/child.hpp"
#include "sweep/history/records.hpp"

// What a rank and its Python interpreter say to each other: a line of fields for each message. The
// other side is python/hpsweep/_link.py.
namespace hpsweep::client {

// A message without fields.
template <const std::string_view& Tag>
struct Word {
  static constexpr std::string_view tag = Tag;
  void fields(auto& /*visit*/) {}
};
namespace tags {
inline constexpr std::string_view beat = "beat", next = "next", leave = "leave", wish = "wish",
                                  terminated = "terminated", over = "over", save = "save",
                                  load = "load", save_user_checkpoint = "save-own", quit = "quit",
                                  prune = "prune";
}

// Its bytes follow the line.
struct Array {
  static constexpr std::string_view tag = "array";
  std::string key;
  ArrayType type;
  void fields(auto& visit) { visit(key, type.dtype, type.shape); }
};

// An array that the rank may copy from the client's memory. The Answer says whether it has. If it
// has not, the bytes follow the Answer.
struct ArrayAt {
  static constexpr std::string_view tag = "array-at";
  std::uint64_t address = 0;
  std::string key;
  ArrayType type;
  void fields(auto& visit) { visit(address, key, type.dtype, type.shape); }
};

// The function has been imported.
struct Ready {
  static constexpr std::string_view tag = "ready";
  bool has_variables = false;
  void fields(auto& visit) { visit(has_variables); }
};
struct Failed {
  static constexpr std::string_view tag = "failed";
  std::string cause;
  void fields(auto& visit) { visit(cause); }
};
struct Report {
  static constexpr std::string_view tag = "report";
  Metrics metrics;
  std::string checkpoint;
  bool last = false, may_save = false, saves_on_request = false;
  void fields(auto& visit) { visit(metrics, checkpoint, last, may_save, saves_on_request); }
};
// A report that has no answer, from code that reports too often to wait for each.
struct QuickReport {
  static constexpr std::string_view tag = "quick-report";
  Metrics metrics;
  bool may_save = false;
  void fields(auto& visit) { visit(metrics, may_save); }
};
struct Enter {
  static constexpr std::string_view tag = "enter";
  bool has_state = false;
  void fields(auto& visit) { visit(has_state); }
};
// Of the arrays that were given to epochs(). It has no answer.
struct StateSize {
  static constexpr std::string_view tag = "state-size";
  std::uint64_t bytes = 0;
  void fields(auto& visit) { visit(bytes); }
};
// Asks for an Array.
struct Read {
  static constexpr std::string_view tag = "read";
  std::string key;
  void fields(auto& visit) { visit(key); }
};
struct Warn {
  static constexpr std::string_view tag = "warn";
  std::string text;
  void fields(auto& visit) { visit(text); }
};
struct Note {
  static constexpr std::string_view tag = "note";
  Params notes;
  void fields(auto& visit) { visit(notes); }
};
struct Skip {
  static constexpr std::string_view tag = "skip";
  std::string reason;
  void fields(auto& visit) { visit(reason); }
};
// An Optuna objective has taken a value. It has no answer.
struct Ask {
  static constexpr std::string_view tag = "ask";
  std::string name;
  Value value;
  Distribution distribution;
  void fields(auto& visit) { visit(name, value, distribution); }
};
// The function has returned.
struct Done {
  static constexpr std::string_view tag = "done";
  bool reusable = false;  // The trial has left nothing in the interpreter.
  void fields(auto& visit) { visit(reusable); }
};
// Ends a Save, a Load or a SaveUserCheckpoint, and for the last has the path.
struct Served {
  static constexpr std::string_view tag = "served";
  std::string path;
  void fields(auto& visit) { visit(path); }
};
using Heartbeat = Word<tags::beat>;
using Next = Word<tags::next>;
using Leave = Word<tags::leave>;
using ShouldCheckpoint = Word<tags::wish>;
using Prune = Word<tags::prune>;
using Terminated = Word<tags::terminated>;  // SIGTERM has made the function end early.
using FromClient = std::variant<Report, QuickReport, Done, Heartbeat, Next, ShouldCheckpoint, Array,
                                ArrayAt, Read, Served, Enter, StateSize, Leave, Warn, Note, Skip,
                                Ask, Prune, Terminated, Failed, Ready>;

struct Begin {
  static constexpr std::string_view tag = "begin";
  std::string params, metric, directory;
  int epochs_done = 0;
  Variables attributes, variables;
  void fields(auto& visit) { visit(params, metric, directory, epochs_done, attributes, variables); }
};
// The answer to a request: to Next the epoch and its seed, to Report the epochs that are done and
// whether the trial is to stop, and to ShouldCheckpoint whether to save at all and whether within
// the epoch.
struct Answer {
  static constexpr std::string_view tag = "answer";
  std::int64_t first = 0, second = 0;
  void fields(auto& visit) { visit(first, second); }
};
using Over = Word<tags::over>;  // In place of an Answer.
using Save = Word<tags::save>;  // These three may come before an Answer.
using Load = Word<tags::load>;
using SaveUserCheckpoint = Word<tags::save_user_checkpoint>;
using Quit = Word<tags::quit>;
using ToClient = std::variant<Answer, Begin, Over, Save, Load, SaveUserCheckpoint, Array, Quit>;

}  // namespace hpsweep::client
