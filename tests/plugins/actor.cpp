// A plugin that does what its parameter `act` says, on the trial's rank `act_rank`.
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <fstream>
#include <hpsweep/trial.hpp>
#include <iostream>
#include <map>
#include <numeric>
#include <system_error>
#include <thread>

namespace {

using hpsweep::Trial;

struct Unsavable {};
void save_state(hpsweep::StateWriter&, const std::string&, const Unsavable&) {
  throw std::runtime_error("cannot be saved");
}
void load_state(hpsweep::StateReader&, const std::string&, Unsavable&) {}

bool acts(Trial& trial) { return trial.rank() == trial.param("act_rank", 0); }

void sleep_for(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

// `body` comes first in each epoch, and returns whether to go on.
void train(Trial& trial, const std::function<bool(int)>& body = nullptr) {
  int age = 0;
  const auto losses = trial.param("losses", std::vector<double>{});
  for (const int epoch : trial.epochs(hpsweep::named("model/age", age))) {
    if (body && !body(epoch)) break;
    sleep_for(trial.param("seconds", 0.0));
    trial.communicator().all_reduce(1);
    trial.report({{"loss", losses.empty() ? trial.param("loss", 0.0) : losses.at(epoch - 1)},
                  {"age", ++age}});
  }
}

// Runs `fault` in the second epoch.
std::function<void(Trial&)> midway(const std::function<void(Trial&)>& fault) {
  return [fault](Trial& trial) {
    train(trial, [&](int epoch) {
      if (epoch == 2 && acts(trial)) fault(trial);
      return true;
    });
  };
}

int overflow_stack(const volatile char* caller) {
  std::array<volatile char, 4096> frame{};
  return caller == nullptr ? 0 : overflow_stack(frame.data()) + frame[0];
}

void throw_in_collective(Trial& trial) {
  const auto data = std::make_shared<std::vector<float>>(1 << 18);
  trial.communicator().start_all_reduce({data->data(), data->size()}, hpsweep::Reduction::sum,
                                        data);
  if (acts(trial)) throw std::runtime_error("the first cause");
  trial.communicator().finish(nullptr);
  train(trial);
}

void throw_and_set_off_others(Trial& trial) {
  try {
    midway([](Trial&) { throw std::runtime_error("the first cause"); })(trial);
  } catch (const std::exception&) {
    if (acts(trial)) throw;
    throw std::runtime_error("a consequence");
  }
}

void fail_once(Trial& trial) {
  if (std::filesystem::create_directory(trial.dir() / "failed")) throw std::runtime_error("once");
}

void measure_process(Trial& trial) {
  if (acts(trial) && trial.id() % 10 == 5) throw std::runtime_error("every tenth");
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  const auto descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  const auto of_actor = [&](double value) {
    return trial.communicator().all_reduce(acts(trial) ? value : 0);
  };
  trial.report({{"loss", 0},
                {"megabytes", of_actor(pages * ::getpagesize() / 1e6)},
                {"descriptors", of_actor(static_cast<double>(descriptors))}});
}

void report_in_pieces(Trial& trial) {
  for (const int epoch : trial.epochs()) {
    trial.report({{"before", epoch}});
    trial.report({{"loss", 10 - epoch}});
    trial.report({{"after", epoch}});
  }
  trial.report({{"test", 7}});
}

// Element i of the whole vector is i plus the epochs so far. The file `last` may name the last
// epoch.
void train_shards(Trial& trial) {
  constexpr std::int64_t whole = 100'003;
  const std::int64_t start = whole * trial.rank() / trial.world_size();
  std::vector<std::int64_t> part(whole * (trial.rank() + 1) / trial.world_size() - start);
  std::vector<std::int64_t> expected = part;
  std::iota(part.begin(), part.end(), start);
  int origin = trial.rank(), last = 0;
  std::ifstream("last") >> last;
  const hpsweep::Stateful shard = hpsweep::sharded(
      "w", part, {whole}, {start + std::int64_t{trial.rank()} * trial.param("shift", 0)});
  for (const int epoch : trial.epochs(shard, hpsweep::loose("origin", origin))) {
    std::iota(expected.begin(), expected.end(), start + epoch - 1);
    if (part != expected) std::ofstream("wrong") << epoch;
    for (std::int64_t& number : part) ++number;
    std::this_thread::sleep_for(std::chrono::duration<double>(trial.param("seconds", 0.0)));
    trial.report({{"loss", 1}, {"origins", trial.communicator().all_reduce(origin)}});
    if (epoch == last) break;
  }
}

void own_loop(Trial& trial) {
  for (int step = 1; step <= trial.param("steps", 100); ++step) {
    trial.communicator().all_reduce(1);
    if (trial.rank() == 0 || trial.param("all_report", true))
      trial.report({{"loss", trial.param("loss", 0.0)}});
  }
  trial.report({{"test", 7}});
}

void save_model(Trial& trial) { std::ofstream(trial.dir() / "model") << 1; }

void train_after_baseline(Trial& trial, std::size_t count) {
  trial.report({{"loss", 9}});
  trial.report({{"other", 9}});
  for (const int epoch : trial.epochs(count)) trial.report({{"loss", epoch}});
  save_model(trial);
}

std::thread late_thread;
std::atomic<bool> next_trial_began = false;

const std::map<std::string, std::function<void(Trial&)>> scripts{
    {"behave", [](Trial& trial) { train(trial); }},
    {"throw_in_setup",
     [](Trial& trial) {
       acts(trial) ? throw std::runtime_error("the first cause") : train(trial);
     }},
    {"throw_in_epoch", throw_and_set_off_others},
    {"throw_in_collective", throw_in_collective},
    {"throw_after_loop",
     [](Trial& trial) {
       train(trial);
       if (acts(trial)) throw std::runtime_error("the first cause");
     }},
    {"throw_in_checkpoint",
     [](Trial& trial) {
       Unsavable state;
       for (const int epoch : trial.epochs(hpsweep::named("state", state)))
         trial.report({{"loss", epoch}});
     }},
    {"throw_formula", [](Trial&) { throw std::runtime_error("=1+1,\"x\"\xff\nsecond line"); }},
    {"no_space", [](Trial&) { throw std::system_error(ENOSPC, std::system_category(), "disk"); }},
    {"fail_once", midway(fail_once)},
    {"fail_on_rank",
     [](Trial& trial) {
       if (std::getenv("OMPI_COMM_WORLD_RANK") == trial.param<std::string>("bad"))
         throw std::runtime_error("bad node");
       train(trial);
     }},
    {"other_collective", midway([](Trial& trial) { trial.communicator().all_reduce(1.0); })},
    {"break",
     [](Trial& trial) { train(trial, [&](int epoch) { return epoch < 2 || !acts(trial); }); }},
    {"all_break", [](Trial& trial) { train(trial, [](int epoch) { return epoch < 3; }); }},
    {"return", [](Trial& trial) { acts(trial) ? void() : train(trial); }},
    {"abort", midway([](Trial&) { std::cout << "last words\n", std::abort(); })},
    {"exit", midway([](Trial&) { std::exit(0); })},
    {"overflow", midway([](Trial&) { overflow_stack(""); })},
    {"nap", midway([](Trial& trial) { sleep_for(trial.param<double>("nap")); })},
    {"chatter", midway([](Trial&) {
       for (int i = 0; i < 30; ++i) std::puts("alive"), sleep_for(0.1);
     })},
    {"spin", midway([](Trial& trial) {
       while (true) trial.heartbeat();
     })},
    {"take_signal", midway([](Trial&) { std::signal(SIGUSR1, SIG_IGN); })},
    {"print",
     [](Trial& trial) {
       for (int i = 0; i < trial.param<int>("lines"); ++i)
         std::printf("line %d of rank %d\n", i, trial.rank());
       std::cerr << "the end\n";
       train(trial);
     }},
    {"get_killed", midway([](Trial&) { std::raise(SIGKILL); })},
    {"leave_thread",
     [](Trial& trial) {
       train(trial);
       late_thread = std::thread([&trial] {
         next_trial_began.wait(false);
         trial.report({{"loss", -99}});
       });
     }},
    {"await_thread",
     [](Trial& trial) {
       next_trial_began = true;
       next_trial_began.notify_all();
       late_thread.join();
       train(trial);
     }},
    {"write_file",
     [](Trial& trial) {
       auto name = trial.param<std::string>("file");
       std::ofstream(name.ends_with('-') ? name + std::to_string(trial.id()) : name) << trial.id();
       train(trial);
     }},
    {"measure", measure_process},
    {"pieces", report_in_pieces},
    {"own_loop", own_loop},
    {"baseline", [](Trial& trial) { train_after_baseline(trial, 100); }},
    {"baseline_and_count", [](Trial& trial) { train_after_baseline(trial, 2); }},
    {"own_length",
     [](Trial& trial) {
       for (int epoch = 0; epoch <= trial.max_epochs(); ++epoch) trial.report({{"loss", epoch}});
       save_model(trial);
     }},
    {"asks_and_never_ends",
     [](Trial& trial) {
       for (int epoch = 1; trial.max_epochs(); ++epoch) trial.report({{"loss", epoch}});
     }},
    {"tokens",
     [](Trial& trial) {
       for (const int epoch : trial.epochs()) {
         trial.report({{"loss", trial.progress() / trial.max_progress().value_or(1)},
                       {"tokens", 10 * epoch}});
       }
     }},
    {"shards", train_shards},
    {"other_metric", [](Trial& trial) { trial.report({{"lose", 1}, {"acc", 2}}); }},
    {"names",
     [](Trial& trial) {
       trial.report({{"loss", 1},
                     {"score", 2},
                     {"val/acc", 3},
                     {"loss/train", 4},
                     {"a.b", NAN},
                     {"=x", -INFINITY}});
     }},
    {"too_many_metrics",
     [](Trial& trial) {
       hpsweep::Metrics metrics;
       for (int i = 0; i <= 1000; ++i) metrics.emplace_back(i == 0 ? "loss" : std::to_string(i), i);
       trial.report(metrics);
     }},
};

}  // namespace

HPSWEEP_TRIAL(trial) { scripts.at(trial.param<std::string>("act"))(trial); }
