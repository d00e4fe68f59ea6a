#include "launcher/runners/command.hpp"

#include <fcntl.h>

#include "core/base/text.hpp"
#include "launcher/children/blame.hpp"
#include "launcher/children/report_lines.hpp"
#include "launcher/children/surroundings.hpp"
#include "launcher/patience.hpp"

namespace hpsweep {
namespace {

// One run of the command on one rank.
class CommandRun {
 public:
  CommandRun(Session& session, Capture& capture, const Child::Recipe& recipe,
             const ReportLines& lines)
      : session_(session),
        capture_(capture),
        directory_(recipe.directory),
        flag_(recipe.variables.at("HPSWEEP_CHECKPOINT_FLAG")),
        streams_{{{Conduit::terminal(), lines}, {Conduit::pipe(), lines}}} {
    std::error_code missing;
    fs::remove(flag_, missing);
    show_wish();
    child_.emplace(recipe, streams_[0].conduit.writer.descriptor(),
                   streams_[1].conduit.writer.descriptor());
  }
  CommandRun(const CommandRun&) = delete;
  CommandRun& operator=(const CommandRun&) = delete;
  ~CommandRun() {
    std::error_code missing;
    fs::remove(flag_, missing);
  }

  void follow() {
    while (!child_->has_ended()) {
      session_.seat().activity.busy_task = child_->pid();
      listen(0.05);
      pass_reports_on();
      if (session_.cancelled() || session_.leader_has_left()) throw TrialOver();
      show_wish();
    }
    drain();
    pass_reports_on();
    if (const auto failure = child_->failure()) {
      const std::string words = last_words(streams_[1].tail);
      blame_child(
          session_, *child_,
          "the command " + *failure + (words.empty() ? last_words(streams_[0].tail) : words));
    }
    pause_if_job_ends(session_, *child_);
  }

  void stop(double grace) {
    child_->terminate();
    child_->end_within(grace, [this](double seconds) {
      listen(seconds);
      reports_.clear();
    });
    drain();
  }

 private:
  struct Stream {
    Conduit conduit;
    ReportLines lines;
    std::string tail;
  };

  bool read(Stream& stream) {
    constexpr std::size_t tail_bytes = 16 << 10;
    std::string text;
    if (!read_available(stream.conduit.reader.descriptor(), text)) return false;
    capture_.add(text);
    if (session_.leads()) stream.lines.feed(text, reports_);
    stream.tail += text;
    if (stream.tail.size() > 2 * tail_bytes) stream.tail.erase(0, stream.tail.size() - tail_bytes);
    return true;
  }

  void listen(double seconds) {
    await_input({child_->descriptor(), streams_[0].conduit.reader.descriptor(),
                 streams_[1].conduit.reader.descriptor()},
                seconds);
    for (Stream& stream : streams_) read(stream);
  }

  // Bounded, since a process that a wrapper has started elsewhere may still be writing.
  void drain() {
    for (Stream& stream : streams_) {
      for (int left = 1000; left > 0 && read(stream);) --left;
      stream.lines.feed("\n", reports_);
    }
  }

  void pass_reports_on() {
    for (; !reports_.empty(); reports_.pop_front()) {
      const PrintedReport& report = reports_.front();
      if (!report.mistake.empty()) throw Error(report.mistake);
      resumes_itself_ = resumes_itself_ || report.epoch || report.checkpoint;
      Session::ReportOptions options{.epoch = report.epoch, .may_save = resumes_itself_};
      if (report.checkpoint) options.checkpoint = directory_ / *report.checkpoint;
      session_.report(report.metrics, options);
    }
  }

  void show_wish() {
    const bool wish = session_.wants_own_checkpoint();
    if (wish == std::exchange(flag_shown_, wish)) return;
    std::error_code missing;
    if (wish) {
      File::try_open(flag_, O_WRONLY | O_CREAT);
    } else {
      fs::remove(flag_, missing);
    }
  }

  Session& session_;
  Capture& capture_;
  fs::path directory_, flag_;
  std::array<Stream, 2> streams_;
  std::optional<Child> child_;
  std::deque<PrintedReport> reports_;
  bool flag_shown_ = false, resumes_itself_ = false;
};

class CommandRunner final : public Runner {
 public:
  CommandRunner(const Config& config, const Placement* placement)
      : entry_(config.trial.entry), surroundings_(config, placement), lines_(entry_.patterns) {
    rehearse();
  }

  void run(Session& session, Capture& capture) override {
    const Surroundings::Briefing briefing = surroundings_.brief(session);
    make_directories(session.directory());
    Child::Recipe recipe =
        surroundings_.recipe(briefing, fill_all(entry_.command, briefing.fillings));
    recipe.directory = surroundings_.working_directory(briefing);
    recipe.variables["HPSWEEP_PARAMS"] = to_json({session.assignment().params});
    // One for each rank: a network file system is slow to show a file made on another node.
    recipe.variables["HPSWEEP_CHECKPOINT_FLAG"] =
        session.directory() / fmt::format(".save-{}", session.seat().link.rank());

    CommandRun run(session, capture, recipe, lines_);
    try {
      run.follow();
    } catch (...) {
      capture.flush();
      session.fail_with_current_exception();
      run.stop(entry_.stop_grace);
      throw;
    }
  }

 private:
  // Looks for the program and its script from where the trials will run, through the wrapper.
  void rehearse() const {
    constexpr const char* probe = R"sh([ -n "$HPSWEEP_SEED" ] || exit 71
      case $1 in */*) [ -f "$1" ] || exit 72; [ -x "$1" ] || exit 73 ;; *) command -v "$1" || exit 72 ;; esac
      [ -e "$2" ] || exit 74)sh";
    Surroundings::Briefing briefing = surroundings_.rehearsal();
    briefing.variables["HPSWEEP_PARAMS"] = "{}";
    fill_all(entry_.command, briefing.fillings);  // Refuses a variable that is not set.
    const auto known = [&](std::size_t position) {
      const bool is_known =
          position < entry_.command.size() && !depends_on_trial(entry_.command[position]);
      return is_known ? *fill(entry_.command[position], briefing.fillings) : "/bin/sh";
    };
    const bool moves = depends_on_trial(entry_.cwd);
    const std::string program = known(0), script = known(script_position(entry_.command));
    const bool is_script = (script.ends_with(".py") || script.ends_with(".sh")) &&
                           !script.starts_with('-') && script.find_first_of(" =\n") == script.npos;
    Child::Recipe recipe = surroundings_.recipe(
        briefing, {"/bin/sh", "-c", probe, "sh", program, is_script ? script : "/"});
    recipe.directory = moves ? "/" : surroundings_.working_directory(briefing);

    const Conduit conduit = Conduit::pipe();
    std::string output;
    Child child(recipe, conduit.writer.descriptor(), conduit.writer.descriptor());
    const double patience = startup_patience_seconds(), began = steady_seconds();
    child.end_within(patience, [&](double seconds) {
      await_input({child.descriptor(), conduit.reader.descriptor()}, seconds);
      read_available(conduit.reader.descriptor(), output);
    });
    read_available(conduit.reader.descriptor(), output);
    const auto failure = child.failure();
    if (!failure) return;
    const char* where = entry_.wrapper.empty() ? "" : " through trial.wrapper";
    if (steady_seconds() - began >= patience)
      reject("trial.wrapper has not started a shell after {}; try it by hand",
             duration_text(patience));
    if (failure->ends_with(" 71")) reject("{}", dropped_variable_text("HPSWEEP_SEED"));
    if (failure->ends_with(" 72")) {
      reject("trial.command's program {} is not found{}; {}", program, where,
             program.find('/') != program.npos
                 ? "correct the path"
                 : fmt::format("put it on PATH, or write ./{} for one beside the config", program));
    }
    if (failure->ends_with(" 73"))
      reject("trial.command's program {0} is not executable; run chmod +x {0}",
             shell_quote(program));
    if (failure->ends_with(" 74"))
      reject("trial.command's script {} is not found{}; correct the path", script, where);
    reject("{} {}{}", entry_.wrapper.empty() ? "the command" : "trial.wrapper", *failure,
           last_words(output));
  }

  const Entry& entry_;
  Surroundings surroundings_;
  ReportLines lines_;
};

}  // namespace

std::unique_ptr<Runner> make_command_runner(const Config& config, const Placement* placement) {
  return std::make_unique<CommandRunner>(config, placement);
}

}  // namespace hpsweep
