#include "launcher/worker/runners/crash.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "core/base/error.hpp"
#include "launcher/store/notes.hpp"
#include "launcher/system/procfs.hpp"
#include "launcher/system/signals.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/system/witness.hpp"
#include "launcher/worker/runners/environment.hpp"

namespace hpsweep::crash {
namespace {

// All is formatted beforehand, since a signal handler may not allocate.
struct Prepared {
  std::string directory, path, rank;
  std::array<std::string, NSIG> causes;
  std::array<struct sigaction, NSIG> earlier{};
  pid_t process = 0;
  std::atomic<TrialId> trial = -1;
  std::atomic<int> run = 0;
  alignas(64) std::array<char, 1 << 17> stack{};  // A stack overflow leaves the handler none.
};
Prepared* prepared = nullptr;

class Line {
 public:
  Line& operator<<(std::string_view text) {
    size_ += text.copy(bytes_.data() + size_, bytes_.size() - size_);
    return *this;
  }
  Line& operator<<(int number) {
    size_ = std::to_chars(bytes_.data() + size_, bytes_.end(), number).ptr - bytes_.data();
    return *this;
  }
  [[nodiscard]] std::string_view text() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, 1024> bytes_{};
  std::size_t size_ = 0;
};

void leave_note(std::string_view cause) {
  // A fault on the main thread is hpsweep's own, and one in a forked child ends only that.
  if (::getpid() != prepared->process) return;
  const TrialId trial = thread_id() == prepared->process ? -1 : prepared->trial.exchange(-1);
  if (trial >= 0) {
    ::mkdir(prepared->directory.c_str(), 0777);
    const int file = ::open(prepared->path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
    Line note, message;
    note << trial << "\t" << prepared->run << "\t" << prepared->rank << ": " << cause << "\n";
    [[maybe_unused]] const ssize_t size = ::write(file, note.text().data(), note.text().size());
    ::close(file);
    message << "hpsweep: trial " << trial << " took down " << prepared->rank << ": " << cause
            << ". Run the same command again: that trial will count as failed, and the others will "
               "continue.\n";
    write_error(message.text());
    // The other threads still run, and get the trial's last words into its log.
    const timespec moment{.tv_nsec = 300'000'000};
    ::nanosleep(&moment, nullptr);
  }
  restore_streams();
}

void on_signal(int signal) {
  leave_note(prepared->causes[signal]);
  // MPI's handler prints a backtrace.
  ::sigaction(signal, &prepared->earlier[signal], nullptr);
  ::raise(signal);
}

}  // namespace

void install_handlers(const RankContext& context) {
  const fs::path path =
      crash_note_path(context.config.directory, context.placement.job, context.world.rank());
  prepared = new Prepared{
      .directory = path.parent_path(), .path = path, .rank = context.name(), .process = ::getpid()};
  witness::start(path, inherited_variables());
  const stack_t stack{.ss_sp = prepared->stack.data(), .ss_size = prepared->stack.size()};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    prepared->causes[signal] = "the plugin crashed with " + signal_name(signal);
    ::sigaction(signal, &action, &prepared->earlier[signal]);
  }
  // hpsweep itself leaves by _exit. The status must not pass for that of a finished sweep.
  std::atexit([] {
    if (::getpid() != prepared->process) return;
    leave_note("the plugin called exit");
    ::_exit(static_cast<int>(ExitStatus::failed));
  });
}

void blame(TrialId trial, int run) {
  prepared->run = run;
  prepared->trial = trial;
  Line note;
  note << trial << "\t" << run << "\t" << prepared->rank
       << " was killed with SIGKILL again and again at one point of the trial, most likely because "
          "memory ran out; ask for more memory, or shrink the model or the batch\tkilled";
  witness::set_note(note.text());
}

void blame_nobody() {
  prepared->trial = -1;
  witness::clear_note();
}

}  // namespace hpsweep::crash
