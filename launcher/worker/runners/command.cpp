#include "launcher/worker/runners/command.hpp"

#include <fcntl.h>

#include <poll.h>
#include <csignal>
#include <memory>

#include "core/base/text.hpp"
#include "launcher/code/launchers.hpp"
#include "launcher/system/save_events.hpp"
#include "launcher/system/signals.hpp"
#include "launcher/system/timeouts.hpp"
#include "launcher/worker/children/report_lines.hpp"
#include "launcher/worker/runners/child_failure.hpp"
#include "launcher/worker/runners/environment.hpp"
#include "launcher/worker/runners/pasteable.hpp"
#include "launcher/worker/runners/preload.hpp"
#include "launcher/worker/runners/script_checkpoints.hpp"
#include "launcher/worker/runners/told_length.hpp"

namespace hpsweep {
namespace {

// One run of the command on one rank.
class CommandRun {
 public:
  CommandRun(TrialRun& run, const Child::Options& options, const ReportLines& lines,
             std::set<std::string>& warned_of, std::unique_ptr<ScriptCheckpoints> checkpoints)
      : run_(run),
        checkpoints_(std::move(checkpoints)),
        told_(ToldLength::of(run.context().config.trial.entry)),
        warned_of_(warned_of),
        directory_(options.directory),
        flag_(options.variables.at("HPSWEEP_CHECKPOINT_FLAG")),
        streams_{{{Pipe::terminal(), lines}, {Pipe::plain(), lines}}} {
    std::error_code missing;
    fs::remove(flag_, missing);
    update_flag();
    child_.emplace(options, streams_[0].pipe.writer.descriptor(),
                   streams_[1].pipe.writer.descriptor());
    run_.while_awaiting_replies([this] { return keep_going(); });
  }
  CommandRun(const CommandRun&) = delete;
  CommandRun& operator=(const CommandRun&) = delete;
  ~CommandRun() {
    run_.while_awaiting_replies(nullptr);
    std::error_code missing;
    fs::remove(flag_, missing);
  }

  void follow(Preload& preload) {
    while (!child_->has_ended()) {
      run_.context().activity.busy_task = child_->pid();
      run_.context().activity.keeper = child_->keeper();
      listen(checkpoints_ ? checkpoints_->poll_seconds() : 0.05);
      pass_reports_on();
      if (run_.cancelled() || run_.root_has_left()) throw TrialOver();
      update_flag();
      let_lines_gather();
    }
    drain();
    run_.while_awaiting_replies(nullptr);
    preload.restart_after_conflict(run_, *child_);
    pass_reports_on();
    if (checkpoints_) checkpoints_->finish(!child_->failure());
    if (const auto failure = child_->failure())
      blame_child(run_, *child_, "the command " + *failure + last_words());
    pause_if_job_ends(run_, *child_);
  }

  void stop(double grace) {
    checkpoints_.reset();  // The command may save as it ends, and must not wait for this rank.
    child_->terminate();
    child_->end_within(grace, [this](double seconds) {
      listen(seconds);
      reports_.clear();
    });
    drain();
  }

 private:
  struct Stream {
    Pipe pipe;
    ReportLines lines;
    std::string tail;
  };

  [[nodiscard]] std::string last_words() const {
    const Secrets& secrets = run_.context().secrets;
    const std::string words =
        last_error_line(without_launcher_report(secrets.hidden_in(streams_[1].tail)));
    return words.empty() ? last_error_line(secrets.hidden_in(streams_[0].tail)) : words;
  }

  bool read(Stream& stream) {
    constexpr std::size_t tail_bytes = 16 << 10;
    std::string text;
    if (!read_available(stream.pipe.reader.descriptor(), text)) return false;
    bytes_read_ += text.size();
    run_.capture().add(text);
    stream.lines.feed(text, reports_);
    stream.tail += text;
    if (stream.tail.size() > 2 * tail_bytes) stream.tail.erase(0, stream.tail.size() - tail_bytes);
    return true;
  }

  [[nodiscard]] int gate() const { return checkpoints_ ? checkpoints_->gate().descriptor() : -1; }

  void listen(double seconds) {
    await_input({child_->descriptor(), streams_[0].pipe.reader.descriptor(),
                 streams_[1].pipe.reader.descriptor(), gate()},
                seconds);
    for (Stream& stream : streams_) read(stream);
  }

  // A full terminal would hold the command up. Returns whether nothing does.
  bool keep_going() {
    constexpr std::size_t most_waiting_reports = 10'000;
    if (reports_.size() >= most_waiting_reports) return false;
    for (Stream& stream : streams_) read(stream);
    std::array holds{pollfd{.fd = child_->descriptor(), .events = POLLIN},
                     pollfd{.fd = gate(), .events = POLLIN}};
    return ::poll(holds.data(), holds.size(), 0) == 0;  // It has neither ended nor begun a save.
  }

  // Waking for each line of a command that prints a thousand a second would slow it on a core that
  // the two share. A flood is read at once, or the command would wait for room in the terminal.
  void let_lines_gather() {
    constexpr double seconds = 0.005;
    constexpr std::size_t flood_bytes = 2048;
    const std::size_t bytes = std::exchange(bytes_read_, 0);
    const double now = steady_seconds();
    if (bytes >= flood_bytes) flooded_at_ = now;
    const bool is_rapid = bytes > 0 && now - listened_at_ < seconds;
    if (is_rapid && now - flooded_at_ > 0.1) await_input({child_->descriptor(), gate()}, seconds);
    listened_at_ = steady_seconds();
  }

  // Bounded, since a process that a wrapper has started elsewhere may still be writing.
  void read_all() {
    for (Stream& stream : streams_) {
      for (int left = 1000; left > 0 && read(stream);) --left;
    }
  }

  void drain() {
    read_all();
    for (Stream& stream : streams_) stream.lines.feed("\n", reports_);
  }

  // Those before the first mistake.
  std::deque<PrintedReport> take_reports() {
    if (!run_.is_root()) {  // Another rank may print val_loss=None.
      std::erase_if(reports_, [](const PrintedReport& it) { return !it.mistake.empty(); });
      for (PrintedReport& report : reports_) report.warnings.clear();
    }
    std::deque<PrintedReport> taken;
    for (; !reports_.empty() && reports_.front().mistake.empty(); reports_.pop_front()) {
      PrintedReport& report = reports_.front();
      for (const auto& [metric, text] : report.warnings) {
        if (warned_of_.insert(metric).second)
          run_.warn(fmt::format("trial {} {}", run_.assignment().trial, text));
      }
      if (!report.metrics.empty() || report.checkpoint) taken.push_back(std::move(report));
    }
    return taken;
  }

  void pass_reports_on() {
    if (checkpoints_) {
      checkpoints_->follow([this] {
        read_all();
        if (child_->job_signalled() || times_caught(SIGTERM) + times_caught(SIGINT) > 0)
          checkpoints_->distrust();
        return take_reports();
      });
    } else {
      for (const PrintedReport& printed : take_reports()) report(printed);
    }
    if (!reports_.empty() && !reports_.front().mistake.empty())
      throw Error(reports_.front().mistake);
  }

  void report(const PrintedReport& printed) {
    resumes_itself_ = resumes_itself_ || printed.epoch > 0 || printed.checkpoint;
    TrialRun::ReportOptions options{
        .position = {.epoch = printed.epoch, .place = told_.place(run_)},
        .may_save = resumes_itself_};
    if (printed.checkpoint) options.checkpoint = directory_ / *printed.checkpoint;
    // The command does not wait for the reply, which may come only after its last epoch.
    if (printed.epoch && *printed.epoch + 1 == run_.max_epochs()) show_flag(true);
    run_.report(printed.metrics, options);
  }

  void update_flag() { show_flag(run_.should_checkpoint()); }

  void show_flag(bool save) {
    if (save == std::exchange(flag_shown_, save)) return;
    std::error_code missing;
    if (save) {
      File::try_open(flag_, O_WRONLY | O_CREAT);
    } else {
      fs::remove(flag_, missing);
    }
  }

  TrialRun& run_;
  std::unique_ptr<ScriptCheckpoints> checkpoints_;  // With trial.checkpoint.
  ToldLength told_;
  std::set<std::string>& warned_of_;  // The metrics with numbers that could not be read.
  fs::path directory_, flag_;
  std::array<Stream, 2> streams_;
  std::optional<Child> child_;
  std::deque<PrintedReport> reports_;
  std::size_t bytes_read_ = 0;
  double listened_at_ = 0, flooded_at_ = 0;
  bool flag_shown_ = false, resumes_itself_ = false;
};

class CommandRunner final : public Runner {
 public:
  CommandRunner(const Config& config, const Placement* placement)
      : entry_(config.trial.entry),
        environment_(config, placement),
        lines_(entry_.patterns, config.objective.metric),
        preload_(config, placement) {
    dry_run();
    preload_.start(environment_);
  }

  void run(TrialRun& run) override {
    environment_.move_to(run);
    TrialEnvironment::Settings settings = environment_.settings_for(run);
    settings.variables["HPSWEEP_PARAMS"] = to_json({run.assignment().params});
    make_directories(run.directory());
    auto checkpoints = entry_.checkpoint.empty()
                           ? nullptr
                           : std::make_unique<ScriptCheckpoints>(run, memory_, settings);
    Child::Options options =
        environment_.options(settings, fill_all(entry_.command, settings.placeholders));
    options.directory = environment_.working_directory(settings);
    // One for each rank: a network file system is slow to show a file made on another node.
    options.variables["HPSWEEP_CHECKPOINT_FLAG"] =
        run.directory() /
        fmt::format(".save-{}-{}", run.assignment().run, run.context().comm().rank());
    if (checkpoints) options.variables[tracing::saves_variable] = checkpoints->gate().variable();
    // Several ranks share one port, which the command has to name.
    if (run.assignment().ranks == 1) adapt_to_launcher(run.context().config.trial, options);
    if (run.is_root()) {
      // hpsweep removes a trial's directory if that stays empty.
      run.capture().add(pasteable_command(environment_.shown_options(settings),
                                          depends_on_trial(entry_.cwd), run.context().secrets));
      run.capture().flush();
    }
    if (preload_.apply(options, [&] { run.heartbeat(); })) run.restart_clock();

    CommandRun command(run, options, lines_, warned_of_, std::move(checkpoints));
    try {
      command.follow(preload_);
    } catch (...) {
      run.fail_with_current_exception();  // Before the wait for the command to end.
      command.stop(entry_.stop_grace);
      throw;
    }
  }

  void shut_down() override { preload_.disconnect(); }

 private:
  // Looks for the program and its script from where the trials will run, through the wrapper.
  void dry_run() const {
    constexpr int no_variables = 71, no_program = 72, not_executable = 73, no_script = 74;
    constexpr const char* probe = R"sh([ -n "$HPSWEEP_SEED" ] || exit 71
      case $1 in */*) [ -f "$1" ] || exit 72; [ -x "$1" ] || exit 73 ;; *) command -v "$1" || exit 72 ;; esac
      [ -e "$2" ] || exit 74)sh";
    TrialEnvironment::Settings settings = environment_.dry_run_settings();
    settings.variables["HPSWEEP_PARAMS"] = "{}";
    fill_all(entry_.command, settings.placeholders);  // Refuses a variable that is not set.
    const auto known = [&](std::size_t position) {
      const bool is_known =
          position < entry_.command.size() && !depends_on_trial(entry_.command[position]);
      return is_known ? *fill(entry_.command[position], settings.placeholders) : "/bin/sh";
    };
    const bool moves = depends_on_trial(entry_.cwd);
    const std::string program = known(0), script = known(script_position(entry_.command));
    const bool is_script = (script.ends_with(".py") || script.ends_with(".sh")) &&
                           !script.starts_with('-') && script.find_first_of(" =\n") == script.npos;
    Child::Options options = environment_.options(
        settings, {"/bin/sh", "-c", probe, "sh", program, is_script ? script : "/"});
    options.reads_input = false;
    options.directory = moves ? "/" : environment_.working_directory(settings);

    const Pipe pipe = Pipe::plain();
    std::string output;
    Child child(options, pipe.writer.descriptor(), pipe.writer.descriptor());
    const double timeout = startup_timeout_seconds(), began = steady_seconds();
    child.end_within(timeout, [&](double seconds) {
      await_input({child.descriptor(), pipe.reader.descriptor()}, seconds);
      read_available(pipe.reader.descriptor(), output);
    });
    read_available(pipe.reader.descriptor(), output);
    const auto failure = child.failure();
    if (!failure) return;
    const std::string& written = entry_.command.front();
    const char* where = entry_.wrapper.empty() ? "" : " through trial.wrapper";
    if (steady_seconds() - began >= timeout)
      reject("trial.wrapper has not started a shell after {}; try it by hand",
             duration_text(timeout));
    if (child.exited_with(no_variables)) reject("{}", dropped_variable_text("HPSWEEP_SEED"));
    if (child.exited_with(no_program)) {
      reject("trial.command's program {} is not found{}; {}", written, where,
             program.find('/') != program.npos
                 ? "correct the path"
                 : fmt::format("put it on PATH, or write ./{} for one beside the config", written));
    }
    if (child.exited_with(not_executable))
      reject("trial.command's program {0} is not executable; run chmod +x {0}",
             variables_in(written).empty() ? shell_quote(program) : written);
    if (child.exited_with(no_script))
      reject("trial.command's script {} is not found{}; correct the path",
             entry_.command[script_position(entry_.command)], where);
    reject("{} {}{}", entry_.wrapper.empty() ? "the command" : "trial.wrapper", *failure,
           last_error_line(output));
  }

  const Entry& entry_;
  TrialEnvironment environment_;
  ReportLines lines_;
  Preload preload_;
  std::set<std::string> warned_of_;
  ScriptCheckpoints::Memory memory_;
};

}  // namespace

std::unique_ptr<Runner> make_command_runner(const Config& config, const Placement* placement) {
  return std::make_unique<CommandRunner>(config, placement);
}

}  // namespace hpsweep
