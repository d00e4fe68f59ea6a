#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hpsweep/state.hpp"
#include "launcher/system/spawn.hpp"
#include "sweep/history/records.hpp"

// What a rank and its Python processes say to each other. A message is a line of JSON, with its tag
// in the field `type`. A field that is left out has its default. The other side is
// python/hpsweep/_client/link.py.
namespace hpsweep::client {

// A path or a variable's value. It comes as a list of its bytes, since it need not be UTF-8.
struct Bytes {
  std::string text;
};

// A message without fields.
template <const std::string_view& Tag>
struct Word {
  static constexpr std::string_view tag = Tag;
  void fields(auto& /*field*/) {}
};
namespace tags {
inline constexpr std::string_view abandon = "abandon", must_checkpoint = "must_checkpoint",
                                  done = "done", heartbeat = "heartbeat", listening = "listening",
                                  load = "load", next = "next", ok = "ok", over = "over",
                                  quit = "quit", save = "save", save_own = "save_own",
                                  serve_forks = "serve_forks",
                                  should_checkpoint = "should_checkpoint";
}

// --- Starting a process ---

struct Hello {  // Every process says it first.
  static constexpr std::string_view tag = "hello";
  int pid = 0;                 // As it sees itself, which may be from inside a container.
  bool has_variables = false;  // A wrapper may have dropped them.
  void fields(auto& field) { field("pid", pid)("has_variables", has_variables); }
};

// How the user's function is to be imported.
struct Function {
  std::int64_t seed = 0;  // For what the import draws. It is the same in the whole sweep.
  bool is_optuna = false;
  std::vector<std::string> arguments;  // Of an Optuna script.
  void fields(auto& field) { field("seed", seed)("is_optuna", is_optuna)("arguments", arguments); }
};

struct Import {  // Answered by Imported or Failed.
  static constexpr std::string_view tag = "import";
  std::string module, function, keeper;
  Function how;
  bool is_dry_run = false;  // The variables are of no real trial.
  bool would_fork = false, with_extras = false;
  std::optional<Value> config;  // Asks what an Optuna script adds to this config.
  void fields(auto& field) {
    field("config", config);
    field("module", module)("function", function)("keeper", keeper)("is_dry_run", is_dry_run);
    field("would_fork", would_fork)("with_extras", with_extras);
    how.fields(field);
  }
};
struct ScriptSetting {
  std::vector<std::string> key;
  Value value;
  void fields(auto& field) { field("key", key)("value", value); }
};
struct ScriptStudy {
  std::vector<ScriptSetting> settings;
  std::vector<std::string> notes, refused_key;
  std::string refusal;
  void fields(auto& field) {
    field("settings", settings)("notes", notes)("refused_key", refused_key)("refusal", refusal);
  }
};
struct Imported {  // Answered by ServeForks, Begin or Quit.
  static constexpr std::string_view tag = "imported";
  std::string why_unforkable;
  bool is_for_one_trial = false;  // It has read something that differs between trials.
  bool is_spoilt_by_extras = false;
  ScriptStudy study;  // If the Import had a config.
  void fields(auto& field) {
    field("why_unforkable", why_unforkable)("is_for_one_trial", is_for_one_trial);
    field("is_spoilt_by_extras", is_spoilt_by_extras)("study", study);
  }
};
using ServeForks = Word<tags::serve_forks>;  // Answered by Listening. Only ForkRequests follow.
using Listening = Word<tags::listening>;

struct ServeNode {  // Makes the process a node's fork server. Answered by Listening.
  static constexpr std::string_view tag = "serve_node";
  std::string name, keeper, script;
  std::optional<Function> function;  // Otherwise the trial is a command.
  std::vector<std::string> modules;  // With none, it makes the script's leading imports.
  bool with_extras = false;
  bool directory_varies = false;  // From trial to trial.
  std::vector<std::string> python, path;
  Variables variables;
  void fields(auto& field) {
    field("name", name)("keeper", keeper)("script", script)("function", function);
    field("modules", modules)("with_extras", with_extras)("directory_varies", directory_varies);
    field("python", python)("path", path)("variables", variables);
  }
};
struct Greeting {  // From a node's fork server, to each rank that connects.
  static constexpr std::string_view tag = "greeting";
  std::string refusal;
  int pid = 0;
  std::map<std::string, std::optional<Bytes>> variables_read;  // By the imports.
  void fields(auto& field) {
    field("refusal", refusal)("pid", pid)("variables_read", variables_read);
  }
};
struct ForkRequest {
  static constexpr std::string_view tag = "fork";
  std::string directory;
  std::vector<std::string> arguments;
  Variables variables;
  std::vector<int> cpus;
  void fields(auto& field) {
    field("directory", directory)("arguments", arguments)("variables", variables)("cpus", cpus);
  }
};

// --- A run ---

struct Begin {
  static constexpr std::string_view tag = "begin";
  Params params;
  std::string metric, progress_name, combine, directory;
  int epochs_done = 0;
  Variables attributes, variables;
  bool is_repeat = false, keeps_process = false;
  bool changes_params = false;  // The scheduler may, as PBT does.
  // Folders: for the notes of the next checkpoint of the code's own, and of the one that it
  // resumes.
  std::string new_notes, notes;
  std::optional<Value> optuna;
  void fields(auto& field) {
    field("params", params)("metric", metric)("directory", directory)("epochs_done", epochs_done);
    field("attributes", attributes)("variables", variables)("is_repeat", is_repeat);
    field("keeps_process", keeps_process)("combine", combine)("optuna", optuna);
    field("changes_params", changes_params)("new_notes", new_notes)("notes", notes);
    field("progress_name", progress_name);
  }
};
using Ok = Word<tags::ok>;      // Answers a request that has no answer of its own.
using Over = Word<tags::over>;  // May take the place of any answer.

struct Report {
  static constexpr std::string_view tag = "report";
  Metrics metrics;
  std::optional<Bytes> checkpoint;
  std::optional<bool> needs_same_ranks;  // Of that checkpoint, if the code knows.
  bool may_save = false, saves_on_request = false;
  bool awaits_answer = false;  // It need not, within the limit of the latest ReportAnswer.
  std::string place;           // These three are as in Position.
  std::optional<double> trained, steps;
  bool asks_verdict = false;
  void fields(auto& field) {
    field("asks_verdict", asks_verdict);
    field("metrics", metrics)("checkpoint", checkpoint)("may_save", may_save);
    field("saves_on_request", saves_on_request)("awaits_answer", awaits_answer);
    field("needs_same_ranks", needs_same_ranks)("place", place)("trained", trained)("steps", steps);
  }
};
struct ReportAnswer {
  static constexpr std::string_view tag = "report_answer";
  bool is_stopped = false, is_complete = false;
  double progress = 0;
  // The code may report for that long, that many epochs and below that progress, before it waits
  // for an answer again.
  double seconds = 0;
  int epochs = 0;
  double until_progress = 0;
  void fields(auto& field) {
    field("is_stopped", is_stopped)("is_complete", is_complete)("progress", progress);
    field("seconds", seconds)("epochs", epochs)("until_progress", until_progress);
  }
};

struct Enter {
  static constexpr std::string_view tag = "enter";
  bool has_state = false;
  std::optional<int> count;
  void fields(auto& field) { field("has_state", has_state)("count", count); }
};
struct Entered {
  static constexpr std::string_view tag = "entered";
  std::optional<int> max_epochs;
  void fields(auto& field) { field("max_epochs", max_epochs); }
};
using Next = Word<tags::next>;
struct Epoch {
  static constexpr std::string_view tag = "epoch";
  int epoch = 0;  // 0 after the last.
  std::int64_t seed = 0;
  double progress = 0;
  void fields(auto& field) { field("epoch", epoch)("seed", seed)("progress", progress); }
};

using ShouldCheckpoint = Word<tags::should_checkpoint>;
// Whether that cannot wait for the end of the epoch. The ranks do not agree on this one.
using MustCheckpoint = Word<tags::must_checkpoint>;
struct CheckpointAnswer {
  static constexpr std::string_view tag = "checkpoint_answer";
  bool save = false;
  void fields(auto& field) { field("save", save); }
};

struct Note {
  static constexpr std::string_view tag = "note";
  Params notes;
  void fields(auto& field) { field("notes", notes); }
};
struct Skip {
  static constexpr std::string_view tag = "skip";
  std::string reason;
  void fields(auto& field) { field("reason", reason); }
};

// These four have no answer.
using Heartbeat = Word<tags::heartbeat>;
struct Warn {
  static constexpr std::string_view tag = "warn";
  std::string text;
  void fields(auto& field) { field("text", text); }
};
struct StateSize {  // Of the arrays that were given to epochs().
  static constexpr std::string_view tag = "state_size";
  std::uint64_t bytes = 0, shard_bytes = 0;
  void fields(auto& field) { field("bytes", bytes)("shard_bytes", shard_bytes); }
};
struct Ask {  // An Optuna objective has taken a value.
  static constexpr std::string_view tag = "ask";
  std::string name;
  Value value;
  Distribution range;
  void fields(auto& field) {
    field("name", name)("value", value)("choices", range.choices)("low", range.low);
    field("high", range.high)("step", range.step)("integer", range.integer)("log", range.log);
  }
};

// These are for an Optuna objective's study, and only the first has an answer.
struct ListTrials {
  static constexpr std::string_view tag = "list_trials";
  std::int64_t revision = 0;  // As in TrialList.
  void fields(auto& field) { field("revision", revision); }
};
struct Listed {
  static constexpr std::string_view tag = "listed";
  Value sweep;
  void fields(auto& field) { field("sweep", sweep); }
};
struct SetAttribute {
  static constexpr std::string_view tag = "set_attribute";
  std::string scope, key, json;
  void fields(auto& field) { field("scope", scope)("key", key)("json", json); }
};
struct StopStudy {
  static constexpr std::string_view tag = "stop_study";
  std::string error;
  bool spoils_results = false;  // So all trials are paused at once.
  void fields(auto& field) { field("error", error)("spoils_results", spoils_results); }
};

// --- The end of training ---

struct Sigterm {
  bool has_come = false;
  bool reached_the_trial = false;  // The trial's own handler has taken it.
  bool child_has_ended = false;
  void fields(auto& field) {
    field("has_come", has_come)("reached_the_trial", reached_the_trial);
    field("child_has_ended", child_has_ended);
  }
};
struct Leave {  // The loop over epochs() was left by a break.
  static constexpr std::string_view tag = "leave";
  Sigterm sigterm;
  void fields(auto& field) { field("sigterm", sigterm); }
};
// It was left in another way, perhaps by an exception. This has no answer.
using Abandon = Word<tags::abandon>;
struct Prune {
  static constexpr std::string_view tag = "prune";
  Sigterm sigterm;
  void fields(auto& field) { field("sigterm", sigterm); }
};
struct Returned {
  static constexpr std::string_view tag = "returned";
  std::optional<Metrics> metrics;
  bool has_result = false, exited = false, may_save = false;
  Sigterm sigterm;
  void fields(auto& field) {
    field("metrics", metrics)("has_result", has_result)("exited", exited);
    field("may_save", may_save)("sigterm", sigterm);
  }
};
struct Failed {
  static constexpr std::string_view tag = "failed";
  std::string cause;
  int error_number = 0;  // Of an OSError behind it.
  void fields(auto& field) { field("cause", cause)("error_number", error_number); }
};
using Done = Word<tags::done>;  // The function is unwound.
using Quit = Word<tags::quit>;

// --- Checkpoints. The rank may send the first four before any answer; Served ends each. ---

using Save = Word<tags::save>;
using SaveOwn = Word<tags::save_own>;
using Load = Word<tags::load>;  // Answered by a Read for each array.
struct Fetch {                  // After Save. Answered by a Memory for each of these pieces.
  static constexpr std::string_view tag = "fetch";
  std::vector<int> indices;
  bool is_last = false;
  void fields(auto& field) { field("indices", indices)("is_last", is_last); }
};
struct Piece {
  std::string key;
  ArrayType type;
  bool is_loose = false;
  std::optional<std::vector<std::int64_t>> whole;  // Only a shard has it.
  std::vector<std::int64_t> start;
  void fields(auto& field) {
    field("key", key)("dtype", type.dtype)("shape", type.shape)("is_loose", is_loose);
    field("whole", whole)("start", start);
  }
};
struct Served {
  static constexpr std::string_view tag = "served";
  std::vector<Piece> pieces;  // After Save.
  Bytes checkpoint;           // These two come after SaveOwn.
  std::optional<bool> needs_same_ranks;
  void fields(auto& field) {
    field("pieces", pieces)("checkpoint", checkpoint)("needs_same_ranks", needs_same_ranks);
  }
};
// Where an array is or belongs. With an address it is answered by Copied. Unless that says that the
// rank has copied the bytes, they follow through the socket.
struct Memory {
  static constexpr std::string_view tag = "memory";
  std::optional<std::uint64_t> address;
  void fields(auto& field) { field("address", address); }
};
struct Copied {
  static constexpr std::string_view tag = "copied";
  bool is_copied = false;
  void fields(auto& field) { field("is_copied", is_copied); }
};
struct Read {  // Of a box, which spans the axes that it leaves out. Answered by Found.
  static constexpr std::string_view tag = "read";
  std::string key;
  std::vector<std::int64_t> start, shape;
  void fields(auto& field) { field("key", key)("start", start)("shape", shape); }
};
struct Found {  // A large array awaits a Memory. A small one's bytes follow the line.
  static constexpr std::string_view tag = "found";
  std::optional<DType> dtype;  // None if there is no such array.
  std::vector<std::int64_t> shape;
  bool is_large = false;
  void fields(auto& field) { field("dtype", dtype)("shape", shape)("is_large", is_large); }
};

using FromClient =
    std::variant<Report, Heartbeat, Next, ShouldCheckpoint, Memory, Read, Served, Enter, StateSize,
                 Leave, Warn, Note, Skip, Ask, Prune, Returned, Abandon, MustCheckpoint, Done,
                 Failed, Hello, Imported, Listening, Greeting, ListTrials, SetAttribute, StopStudy>;
using ToClient = std::variant<Ok, Over, ReportAnswer, Entered, Epoch, CheckpointAnswer, Save,
                              SaveOwn, Load, Fetch, Found, Copied, Begin, Quit, Import, ServeForks,
                              ServeNode, ForkRequest, Listed>;

std::string to_line(const ToClient& message);
// Throws Error on a line that is no such message.
FromClient from_line(std::string_view line);

}  // namespace hpsweep::client
