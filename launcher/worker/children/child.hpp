#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include "launcher/system/spawn.hpp"
#include "launcher/worker/children/pipe.hpp"

namespace hpsweep {

// A forked program has ended itself, since it would not have imported a module as it was preloaded.
struct PreloadConflict {
  enum class Reason { named, extra_for_node, extra_for_rank };  // Why the module was preloaded.
  Reason reason = Reason::named;
  std::string cause;  // "sets NAME before it imports torch"
};

// A program and all its descendants, under a keeper.
class Child {
 public:
  struct Fork {
    int server = -1;                 // The connection to it.
    std::size_t first_argument = 0;  // The server was started with the command's words before it.
  };
  struct Options {
    std::vector<std::string> command;
    Variables variables;
    std::string directory;
    bool reads_input = false;       // This process's standard input, in place of /dev/null.
    std::size_t wrapper_words = 0;  // How many of the command's words are trial.wrapper's.
    std::optional<Fork> fork;       // Has a fork server start the program.
  };

  Child(const Options& options, int out, int error);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  // Kills what is left, and waits for that.
  ~Child();

  // Can be read when there is news for has_ended().
  [[nodiscard]] int descriptor() const { return keeper_socket_->descriptor(); }
  // Whether the program and all its descendants are gone.
  bool has_ended();
  // "exited with status 3", or nothing if it exited with 0.
  [[nodiscard]] std::optional<std::string> failure() const;
  // Whether the whole job was told to end, so that its own end is no fault of the program's.
  [[nodiscard]] bool job_signalled() const { return job_signalled_; }
  [[nodiscard]] bool exited_with(int code) const;
  [[nodiscard]] bool died_of(int signal) const;
  [[nodiscard]] const std::optional<PreloadConflict>& preload_conflict() const { return conflict_; }
  [[nodiscard]] pid_t pid() const { return pid_; }
  // They all descend from it. 0 until a fork server has answered.
  [[nodiscard]] pid_t keeper() const { return keeper_; }

  void terminate() const;
  // Kills them after that long. `wait` is to return within the seconds that it is given;
  // by default it sleeps until the child has news.
  void end_within(double seconds, const std::function<void(double)>& wait = {});

 private:
  std::string program_, directory_;
  std::optional<File> keeper_socket_;
  pid_t keeper_ = 0, pid_ = 0;
  std::optional<int> status_;
  std::optional<std::string> start_failure_;
  std::optional<PreloadConflict> conflict_;
  bool job_signalled_ = false, is_forked_ = false;
};

}  // namespace hpsweep
