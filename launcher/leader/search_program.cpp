#include "launcher/leader/search_program.hpp"

#include <fcntl.h>

#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/system/timeouts.hpp"
#include "launcher/worker/children/interpreter.hpp"
#include "launcher/worker/runners/environment.hpp"

namespace hpsweep {
namespace {

// The first answer includes the imports, which are slow on a cluster's file system.
constexpr double seconds_to_start = 300, least_seconds_to_answer = 60;

Child::Options options_for(const SearchProgram& program) {
  Variables variables = inherited_variables();
  // The cores and the GPUs are the trials'.
  variables["OMP_NUM_THREADS"] = "1";
  variables["CUDA_VISIBLE_DEVICES"] = "";
  return {Interpreter::command(program.interpreter, program.module, program.function, "_search"),
          std::move(variables), fs::path(program.module).parent_path()};
}

class RunningSearchProgram {
 public:
  RunningSearchProgram(SearchProgram program, fs::path log)
      : program_(std::move(program)),
        log_(std::move(log)),
        python_(options_for(program_), File(log_, O_WRONLY | O_CREAT | O_APPEND).descriptor()) {}

  std::string exchange(const std::string& request) {
    const double limit = program_.timeout.value_or(
        started_ ? std::max(least_seconds_to_answer, 10 * slowest_) : seconds_to_start);
    AwakeClock clock;
    const auto check_time = [&] {
      if (limit == 0 || clock.now() < limit) return;
      python_.print_stacks();
      python_.stop(0);
      give_up(fmt::format("gave no answer in {}", duration_text(limit)),
              "or raise search.timeout, ");
    };
    std::string answer;
    try {
      if (!started_) python_.receive_line(check_time);  // It greets once it has connected.
      python_.send_bytes(request + '\n', check_time);
      answer = python_.receive_line(check_time);
    } catch (const Interpreter::Exited&) {
      python_.child().end_within(2);
      give_up(python_.child().failure().value_or("exited"));
    }
    if (std::exchange(started_, true)) slowest_ = std::max(slowest_, clock.now());
    const std::string text = answer.substr(std::min(answer.find(' '), answer.size() - 1) + 1);
    if (!answer.starts_with("ok")) give_up("failed: " + text);
    return text;
  }

 private:
  [[noreturn]] void give_up(const std::string& cause, const char* other_remedy = "") const {
    fail(
        "the searcher {}:{} {}. Its output is in {}; correct it, {}and run the sweep again to "
        "resume",
        fs::path(program_.module).filename().string(), program_.function, cause, log_.string(),
        other_remedy);
  }

  SearchProgram program_;
  fs::path log_;
  Interpreter python_;
  bool started_ = false;
  double slowest_ = 0;
};

}  // namespace

Exchange start_search_program(const SearchProgram& program, const fs::path& directory) {
  make_directories(directory / layout::logs);
  const auto running =
      std::make_shared<RunningSearchProgram>(program, directory / layout::logs / "search.log");
  return [running](const std::string& request) { return running->exchange(request); };
}

}  // namespace hpsweep
