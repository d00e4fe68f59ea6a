#include "launcher/runners/python.hpp"

#include "core/base/text.hpp"
#include "launcher/children/blame.hpp"
#include "launcher/children/surroundings.hpp"
#include "launcher/patience.hpp"
#include "launcher/process/procfs.hpp"
#include "launcher/runners/python_trial.hpp"

namespace hpsweep {
namespace {

class PythonRunner final : public Runner {
 public:
  PythonRunner(const Config& config, const Placement* placement)
      : config_(config), entry_(config.trial.entry), surroundings_(config, placement) {
    // Nothing captures the output yet.
    const auto listen = [this] {
      while (read_available(Capture::conduit().reader.descriptor(), early_output_)) {
        if (early_output_.size() > 1 << 20) early_output_.erase(0, 1 << 19);
      }
    };
    try {
      start(surroundings_.rehearsal(), listen);
    } catch (const Error& error) {
      listen();
      const std::size_t traceback = early_output_.rfind("Traceback (most recent call last)");
      reject("{}{}", error.what(),
             traceback != early_output_.npos
                 ? "\n" + valid_utf8(trim(early_output_.substr(traceback)))
             : interpreter_ && interpreter_->pid() == 0 ? last_words(early_output_)
                                                        : "");
    }
    listen();
    if (!config.trains_one_model()) early_output_.clear();  // It is no trial's.
  }

  void run(Session& session, Capture& capture) override {
    const Surroundings::Briefing briefing = surroundings_.brief(session);
    if (!early_output_.empty()) capture.add(std::exchange(early_output_, {}));
    if (interpreter_ && (interpreter_->child().has_ended() || identity(briefing) != identity_))
      retire();
    if (!interpreter_) {
      start(briefing, [&] { session.heartbeat(); });
      session.restart_clock();
    }
    session.seat().activity.busy_task = interpreter_->pid();

    PythonTrial trial(session, *interpreter_);
    try {
      serve(session, trial, briefing);
    } catch (...) {
      if (!trial.returned() && session.cancelled() && !session.seat().activity.leaving)
        interpreter_->print_stacks();
      capture.flush();
      session.fail_with_current_exception();
      in_trial_ = !trial.returned();
      throw;
    }
  }

  std::optional<std::string> clean_up(bool failed) override {
    if (interpreter_ && (failed || in_trial_)) {
      interpreter_->stop(entry_.stop_grace);
      interpreter_.reset();
    } else if (interpreter_ && (!entry_.reuse || has_strays())) {
      retire();
    }
    in_trial_ = false;
    return std::nullopt;
  }

  void shut_down() override {
    if (interpreter_) retire();
  }

 private:
  void serve(Session& session, PythonTrial& trial, const Surroundings::Briefing& briefing) {
    try {
      trial.serve({to_json({session.assignment().params}), config_.objective.metric,
                   surroundings_.working_directory(briefing), session.epochs_done(),
                   briefing.fillings.attributes, briefing.variables});
    } catch (const Interpreter::Gone&) {
      blame_child(session, interpreter_->child(), death());
    }
  }

  std::string death() {
    Child& child = interpreter_->child();
    child.end_within(2, [&](double seconds) { await_input({child.descriptor()}, seconds); });
    return "Python " + child.failure().value_or("exited in the middle of the trial");
  }

  // What only a new interpreter can change.
  [[nodiscard]] std::vector<std::string> identity(const Surroundings::Briefing& briefing) const {
    std::vector<std::string> words = fill_all(entry_.wrapper, briefing.fillings);
    for (const auto& variable : entry_.env)
      words.push_back(fill(variable.second, briefing.fillings).value_or(""));
    return words;
  }

  void start(const Surroundings::Briefing& briefing, const Interpreter::Idle& idle) {
    Child::Recipe recipe = surroundings_.recipe(
        briefing, Interpreter::command(entry_.interpreter, entry_.module, entry_.function));
    recipe.directory = depends_on_trial(entry_.cwd) ? fs::path(entry_.module).parent_path().string()
                                                    : surroundings_.working_directory(briefing);
    identity_ = identity(briefing);
    interpreter_.emplace(std::move(recipe), Capture::conduit().writer.descriptor());
    const std::string entry =
        fmt::format("{}:{}", fs::path(entry_.module).filename().string(), entry_.function);
    const double patience = startup_patience_seconds();
    AwakeClock clock;
    try {
      const client::Said said = interpreter_->receive([&] {
        idle();
        if (clock.now() < patience) return;
        fail(
            "importing {} has not ended after {}; put code that trains under if __name__ == "
            "\"__main__\", or raise HPSWEEP_STARTUP_TIMEOUT",
            entry, duration_text(patience));
      });
      if (const auto* failed = std::get_if<client::Failed>(&said))
        fail("cannot load {}: {}", entry, failed->cause);
      if (!std::get<client::Ready>(said).has_variables) fail("{}", dropped_variable_text("RANK"));
    } catch (const Interpreter::Gone&) {
      fail("cannot load {}: {}", entry, death());
    }
    residents_ = interpreter_->child().processes();
  }

  // The interpreter goes with them, since it may still count on them.
  bool has_strays() {
    for (const pid_t pid : interpreter_->child().processes()) {
      if (std::ranges::count(residents_, pid) > 0 || !process_info(pid)) continue;
      const std::string command = read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
      // Helpers that multiprocessing starts once, for the interpreter's life.
      if (command.find("from multiprocessing.resource_tracker") == command.npos) return true;
      residents_.push_back(pid);
    }
    return false;
  }

  void retire() {
    interpreter_->quit(entry_.stop_grace);
    interpreter_.reset();
  }

  const Config& config_;
  const Entry& entry_;
  Surroundings surroundings_;
  std::optional<Interpreter> interpreter_;
  std::vector<std::string> identity_;
  std::vector<pid_t> residents_;  // The wrapper, the interpreter, and what its imports started.
  std::string early_output_;
  bool in_trial_ = false;
};

}  // namespace

std::unique_ptr<Runner> make_python_runner(const Config& config, const Placement* placement) {
  return std::make_unique<PythonRunner>(config, placement);
}

}  // namespace hpsweep
