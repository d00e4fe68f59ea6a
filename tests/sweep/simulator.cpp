#include "tests/sweep/simulator.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/fields.hpp"
#include "sweep/history/journal.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/study/study.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

void require(bool holds, const char* claim, std::int64_t number = -1) {
  if (!holds) throw std::logic_error(number < 0 ? claim : fmt::format("{} ({})", claim, number));
}

std::string describe(const History& history) {
  FieldWriter text;
  text(history.epochs_done(), history.progress(), history.metric_names());
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    text(trial.state, trial.params, trial.checkpoints, trial.error, trial.score, trial.score_epoch,
         trial.runs, trial.failures, trial.seconds, trial.judged_epoch, trial.verdict, trial.copies,
         trial.configuration, trial.repeat);
    for (const Row& row : trial.rows) text(row.epoch, row.seconds, row.values);
  }
  return text.take();
}

// What outlives a launch: the journal, and the checkpoints beside it.
class Disk {
 public:
  [[nodiscard]] const std::string& journal() const { return journal_; }
  [[nodiscard]] const std::set<std::string>& files() const { return files_; }
  void add_file(const std::string& name) { files_.insert(name); }

  // The program gets as far as acting on the record.
  void append(const Record& record) {
    append_line(journal_, record);
    if (const auto* released = std::get_if<Released>(&record)) files_.erase(released->file);
  }

  void append_torn(const Record& record, Random& random) {
    std::string line;
    append_line(line, record);
    journal_ += line.substr(0, random.below(line.size()));
  }

  // Drops a torn tail and the files that the journal never heard of.
  void recover(Study& study) {
    std::set<std::string> recorded;
    JournalParser parser([&](const Record& record) {
      study.replay(record);
      if (const auto* saved = std::get_if<Saved>(&record)) recorded.insert(saved->checkpoint.file);
    });
    parser.feed(journal_);
    journal_.resize(parser.sound_bytes());
    std::erase_if(files_, [&](const std::string& file) { return !recorded.contains(file); });
  }

 private:
  std::string journal_ = journal_header();
  std::set<std::string> files_;
};

// Follows the records with books of its own, so that it does not share the study's mistakes.
class Auditor {
 public:
  explicit Auditor(const Config& config) : config_(config), scheduler_(config.make_scheduler()) {}

  void note_damage(const std::string& file) { damaged_.insert(file); }
  [[nodiscard]] bool work_waits() const {
    // Under PBT a paused trial waits only for a slot.
    const bool any_waits = std::ranges::any_of(waiting_, [&](TrialId id) {
      return !trials_[id].held() || (config_.changes_params && !goal_met_);
    });
    return any_waits || (!goal_met_ && std::ssize(trials_) < config_.all_trials());
  }
  [[nodiscard]] std::optional<Checkpoint> latest_checkpoint(TrialId id) const {
    const auto& held = trials_.at(id).checkpoints;
    return held.empty() ? std::nullopt : std::optional(held.back());
  }

  void see(const Record& record) {
    std::visit([this](const auto& held) { on(held); }, record);
  }

  void check_the_end(const History& history, const std::set<std::string>& files) const {
    require(!work_waits(), "work was left");
    std::set<std::string> held;
    std::int64_t holders = 0;
    for (TrialId id = 0; id < std::ssize(trials_); ++id) {
      require(trials_[id].ended(), "a trial never ended", id);
      require(trials_[id].checkpoints.size() <= (history[id].error.empty() ? 1 : 2),
              "a trial kept too many checkpoints", id);
      for (const Checkpoint& checkpoint : trials_[id].checkpoints) held.insert(checkpoint.file);
      holders += trials_[id].checkpoints.empty() ? 0 : 1;
    }
    // A goal leaves configurations without all their repeats.
    if (config_.repeats > 1 && goal_met_) return;
    require(holders <= config_.keep && files == held, "unneeded checkpoints stayed");
    std::vector<TrialId> best = history.best(config_.repeats == 1 ? config_.keep : 0);
    if (const auto won = winner(history, config_.repeats); won && config_.keep > 0)
      best.push_back(won->trial);
    for (const TrialId id : best) {
      const Checkpoint* weights = history[id].scored_checkpoint();
      // A copy does not wait for the checkpoint of the weights that it replaces.
      const bool replaced = config_.objective.best_epoch && config_.changes_params &&
                            history[id].score_epoch < history[id].epochs();
      require(trials_[id].excused || replaced || (weights && files.contains(weights->file)),
              "one of the best trials has no weights", id);
    }
  }

 private:
  struct Trial {
    TrialState state = TrialState::paused;
    std::vector<Checkpoint> checkpoints;
    std::vector<Verdict> verdicts;  // The first that each epoch got.
    bool excused = false;           // From having the weights of its score.

    [[nodiscard]] bool ended() const { return state > TrialState::paused; }
    [[nodiscard]] bool held() const {
      return !verdicts.empty() && verdicts.back() == Verdict::pause && !checkpoints.empty() &&
             checkpoints.back().epoch == std::ssize(verdicts);
    }
  };

  void set_state(TrialId id, TrialState state) {
    trials_.at(id).state = state;
    waiting_.erase(id);
    if (state == TrialState::paused) waiting_.insert(id);
  }

  void on(const auto& /*record*/) {}

  void on(const Launched& /*record*/) {
    for (TrialId id = 0; id < std::ssize(trials_); ++id) {
      if (!trials_[id].ended()) set_state(id, TrialState::paused);
    }
  }

  void on(const Created& record) {
    require(
        record.trial == std::ssize(trials_) && record.trial < config_.all_trials() && !goal_met_,
        "a trial too many", record.trial);
    trials_.emplace_back();
    waiting_.insert(record.trial);
  }

  void on(const Repeated& record) { on(Created{record.trial}); }

  void on(const Promoted& record) {
    require(trials_.at(record.trial).held(), "promoted without a checkpoint", record.trial);
    trials_[record.trial].verdicts.back() = Verdict::proceed;
  }

  void on(const Copied& record) {
    Checkpoint checkpoint = latest_checkpoint(record.donor).value();
    Trial& trial = trials_.at(record.trial);
    std::erase_if(trial.checkpoints,
                  [&](const Checkpoint& held) { return held.file == checkpoint.file; });
    checkpoint.epoch = static_cast<int>(trial.verdicts.size());
    checkpoint.borrowed = true;
    trial.checkpoints.push_back(checkpoint);
  }

  void on(const Started& record) {
    require(!trials_.at(record.trial).held(), "went on without a promotion", record.trial);
    require(waiting_.contains(record.trial), "started while running or ended", record.trial);
    set_state(record.trial, TrialState::running);
  }

  // This scheduler is never resumed, so it shows whether the study's was rebuilt as it had been.
  void on(const Reported& record) {
    Trial& trial = trials_.at(record.trial);
    const bool had_met_goal = goal_met_;
    for (const StopRule& rule : config_.sweep_rules) goal_met_ |= rule.met_by(record.metrics);
    if (record.epoch <= std::ssize(trial.verdicts)) {
      require(had_met_goal || record.verdict == trial.verdicts[record.epoch - 1],
              "an epoch done again got another verdict", record.trial);
      return;
    }
    const double loss = config_.objective.loss(record.metrics.at(0).second);
    const Verdict due = record.epoch == config_.epochs ? Verdict::complete
                        : goal_met_ ? Verdict::stop
                                    : scheduler_->judge(record.trial, record.epoch, loss);
    require(record.verdict == due, "a verdict that is not the scheduler's", record.trial);
    scheduler_->observe(record.trial, record.epoch, loss);
    trial.verdicts.push_back(record.verdict);
  }

  void on(const Concluded& record) {
    trials_.at(record.trial).verdicts.at(record.epoch - 1) = record.verdict;
  }

  void on(const Saved& record) {
    auto& held = trials_.at(record.trial).checkpoints;
    const bool copy_awaits = trials_[record.trial].held() && held.back().borrowed;
    held.insert(held.end() - (copy_awaits ? 1 : 0), record.checkpoint);
    require(held.size() <= 3, "checkpoints pile up", record.trial);
  }

  void on(const Released& record) {
    on(Dropped{record.trial, record.file});
    for (std::size_t other = 0; config_.changes_params && other < trials_.size(); ++other) {
      require(std::ranges::count(trials_[other].checkpoints, record.file, &Checkpoint::file) == 0,
              "removed a checkpoint that another trial needs", record.trial);
    }
  }

  void on(const Dropped& record) {
    Trial& trial = trials_.at(record.trial);
    const bool leaves_its_loop =
        trial.state == TrialState::running && trial.held() && trial.checkpoints.back().borrowed;
    require(trial.ended() || leaves_its_loop || damaged_.contains(record.file) ||
                trial.checkpoints.back().file != record.file,
            "an unfinished trial lost its latest checkpoint", record.trial);
    require(std::erase_if(trial.checkpoints,
                          [&](const Checkpoint& held) { return held.file == record.file; }) == 1,
            "released what it did not hold", record.trial);
  }

  void on(const Ended& record) {
    Trial& trial = trials_.at(record.trial);
    require(!trial.ended(), "a trial ended twice", record.trial);
    // Once the goal is met, a trial is not made to train again up to where it was.
    trial.excused = goal_met_ && trial.state == TrialState::paused;
    set_state(record.trial, record.state);
  }

  void on(const Reopened& record) {
    require(trials_.at(record.trial).state == TrialState::failed, "reopened unfailed",
            record.trial);
    set_state(record.trial, TrialState::paused);
  }

  const Config& config_;
  std::unique_ptr<Scheduler> scheduler_;
  std::vector<Trial> trials_;
  std::set<TrialId> waiting_;
  std::set<std::string> damaged_;
  bool goal_met_ = false;
};

struct World {
  const Scenario& scenario;
  Config config = whole_config(scenario.config);
  Auditor auditor{config};
  Random random = Random(scenario.seed).fork("world");
  Disk disk;
  std::map<std::string, Value> shapes;  // Of the model in each checkpoint.
  double now = 0;

  bool chance(double probability) { return random.uniform() < probability; }
};

struct Killed {};

// One run of the program, in the coordinator's place.
class Launch {
 public:
  enum class Fate { finishes, killed, interrupted };

  // The fate strikes after `records_left` records.
  Launch(World& world, Fate fate, std::int64_t records_left)
      : world_(world), study_(world.config), fate_(fate), records_left_(records_left) {}

  void run(int slots, bool first) {
    bad_slot_ = first && world_.scenario.bad_slot;
    world_.disk.recover(study_);
    study_.launch({.time = world_.now, .slots = slots});
    if (world_.scenario.retrying) study_.retry_failed();
    write_records();
    for (int slot = 0; slot < slots; ++slot) idle_.insert(slot);
    for (offer_work(); !busy_.empty(); offer_work()) {
      auto event = busy_.extract(busy_.begin());
      world_.now = event.key();
      advance(std::move(event.mapped()));
    }
    study_.close({.time = world_.now});
    write_records();

    Study replayed(world_.config);
    world_.disk.recover(replayed);
    require(describe(replayed.history()) == describe(study_.history()) &&
                replayed.goal_met_by() == study_.goal_met_by(),
            "replay gave another state");
  }

  [[nodiscard]] const History& history() const { return study_.history(); }

 private:
  enum class Phase { starting, training, saving, returning };

  struct Worker {
    int slot = 0;
    Assignment work;
    Phase phase = Phase::starting;
    int epoch = 0;
    Verdict verdict = Verdict::proceed;
  };

  [[nodiscard]] bool leaving() const { return fate_ == Fate::interrupted && records_left_ <= 0; }

  void write_records() {
    for (const Record& record : study_.take_records()) {
      if (records_left_-- == 0 && fate_ == Fate::killed) {
        world_.disk.append_torn(record, world_.random);
        throw Killed();
      }
      world_.auditor.see(record);
      world_.disk.append(record);
    }
    for (const auto& news : study_.take_slot_news()) suspected_.insert(news.slot);
  }

  void offer_work() {
    for (auto slot = idle_.begin(); slot != idle_.end() && !leaving();) {
      auto work = study_.next(*slot, world_.now);
      write_records();
      if (work) {
        require(work->resume_from == world_.auditor.latest_checkpoint(work->trial) &&
                    (!work->resume_from || world_.disk.files().contains(work->resume_from->file)),
                "a trial did not resume from its latest checkpoint", work->trial);
        require(!work->resume_from ||
                    world_.shapes.at(work->resume_from->file) == *find_named(work->params, "shape"),
                "a trial's parameters do not fit its checkpoint", work->trial);
        schedule({*slot, *work}, 0.1);
        slot = idle_.erase(slot);
      } else if (suspected_.contains(*slot)) {
        ++slot;
      } else {
        require(!world_.auditor.work_waits(), "a slot idles while there is work", *slot);
        return;
      }
    }
  }

  void schedule(Worker worker, double seconds) {
    busy_.emplace(world_.now + seconds * (0.5 + world_.random.uniform()), std::move(worker));
  }

  // A trial's losses and where it leaves its loop are the same in each of its runs.
  [[nodiscard]] Random nature_of(const Worker& worker) const {
    return Random(worker.work.seed).fork(worker.epoch);
  }

  [[nodiscard]] double loss_of(const Worker& worker) const {
    Random noise = nature_of(worker).fork("loss");
    if (noise.below(50) == 0) return NAN;
    return std::round(20 * Random(worker.work.seed).uniform() + 10 * noise.uniform());  // Ties.
  }

  // Returns whether the trial is still on its slot.
  bool start(Worker& worker) {
    const auto& checkpoint = worker.work.resume_from;
    if (bad_slot_ && worker.slot == 0) {
      study_.failed(worker.work.trial, "a bad slot", world_.now);
      return false;
    }
    if (checkpoint && world_.chance(world_.scenario.damaging)) {
      world_.auditor.note_damage(checkpoint->file);
      study_.lost_checkpoint(worker.work.trial, world_.now);
      return false;
    }
    worker.epoch = checkpoint ? checkpoint->epoch : 0;
    worker.verdict = worker.work.verdict;
    return true;
  }

  // Returns whether to save a checkpoint.
  bool report(Worker& worker) {
    ++worker.epoch;
    const EpochReport report{
        worker.epoch, 1, {{"loss", loss_of(worker)}}, worker.epoch == world_.config.epochs, true};
    const Decision decision = study_.report(worker.work.trial, report, leaving(), world_.now);
    if (world_.chance(0.1)) study_.amend(worker.work.trial, worker.epoch, {{"extra", 1}});
    worker.verdict = decision.verdict;
    const bool ends = worker.verdict == Verdict::stop || worker.verdict == Verdict::complete;
    if (ends || nature_of(worker).uniform() >= world_.scenario.leaving) return decision.checkpoint;
    const Decision last = study_.conclude(worker.work.trial, true);
    worker.verdict = last.verdict;
    return decision.checkpoint || last.checkpoint;
  }

  void save(const Worker& worker) {
    const auto name = fmt::format("{}-{}-{}", worker.work.trial, worker.work.run, worker.epoch);
    world_.disk.add_file(name);
    world_.shapes[name] = *find_named(worker.work.params, "shape");
    study_.saved(worker.work.trial, {worker.epoch, name}, world_.now);
  }

  void advance(Worker worker) {
    const TrialId trial = worker.work.trial;
    bool stays = true, saves = false;
    if (world_.chance(world_.scenario.failing)) {
      study_.failed(trial, "bad luck", world_.now);
      stays = false;
    } else if (worker.phase == Phase::starting) {
      stays = start(worker);
    } else if (worker.phase == Phase::training) {
      saves = report(worker);
    } else if (worker.phase == Phase::saving) {
      save(worker);
    } else if (worker.verdict == Verdict::pause) {
      study_.paused(trial, world_.now);
      stays = false;
    } else {
      study_.returned(trial, world_.now);
      stays = false;
    }
    write_records();
    if (!stays) {
      idle_.insert(worker.slot);
      return;
    }
    worker.phase = saves                                ? Phase::saving
                   : worker.verdict == Verdict::proceed ? Phase::training
                                                        : Phase::returning;
    const double epoch_seconds = world_.chance(world_.scenario.straggling) ? 1000 : 10;
    const double seconds = worker.phase == Phase::training ? epoch_seconds : 1;
    schedule(std::move(worker), seconds);
  }

  World& world_;
  Study study_;
  Fate fate_;
  std::int64_t records_left_;
  bool bad_slot_ = false;
  std::set<int> idle_, suspected_;
  std::multimap<double, Worker> busy_;  // By the time of the next event.
};

History run_to_the_end(const Scenario& scenario) {
  World world{scenario};
  std::vector fates(scenario.cuts, Launch::Fate::killed);
  fates.insert(fates.end(), scenario.interruptions, Launch::Fate::interrupted);
  world.random.shuffle(fates);
  fates.push_back(Launch::Fate::finishes);
  // About as many as the sweep writes, shared among the launches.
  const auto records = world.config.all_trials() * (4 + *world.config.epochs) * 2 / fates.size();
  for (std::size_t index = 0;; ++index) {
    Launch launch(world, fates[index], world.random.below(records + 1));
    const int slots =
        index == 0 ? scenario.most_slots : 1 + world.random.below(scenario.most_slots);
    try {
      launch.run(slots, index == 0);
    } catch (const Killed&) {
      world.now += 100;
    }
    if (fates[index] != Launch::Fate::finishes) continue;
    world.auditor.check_the_end(launch.history(), world.disk.files());
    return launch.history();
  }
}

}  // namespace

Scenario draw_scenario(std::uint64_t seed, const std::string& scheduler,
                       const std::string& search) {
  Random random = Random(seed).fork("scenario");
  const auto below = [&](int bound) { return static_cast<int>(random.below(bound)); };
  const auto one_of = [&]<class T>(std::initializer_list<T> options) {
    return options.begin()[random.below(options.size())];
  };
  const bool huge = seed % 100 == 99;
  const int slots = huge ? 2000 + below(2000) : 1 + below(12);
  const int trials = huge ? slots + below(1000) : 1 + below(50);
  std::string config = "trial.plugin = 'synthetic'\nparams.x.uniform = [0, 1]\n";
  config += "params.shape.int = [1, 100]\n";
  config += fmt::format("search.algorithm = '{}'\n", huge ? "random" : search);
  config += "sweep.metric = 'loss'\nsweep.give_up_after = 0\n";
  config += fmt::format("sweep.seed = {}\nsweep.trials = {}\n", seed, trials);
  config += fmt::format("sweep.epochs = {}\n", 1 + below(huge ? 4 : 10));
  config += fmt::format("sweep.mode = '{}'\n", one_of({"min", "max"}));
  config += fmt::format("sweep.score = '{}'\n", one_of({"last", "best"}));
  config += fmt::format("trial.retries = {}\n", one_of({0, 0, 2}));
  config += fmt::format("checkpoint.interval = {}\n", one_of({0, 25, 600}));
  config += fmt::format("checkpoint.keep = {}\n", one_of({"0", "1", "3", "'all'"}));
  if (scheduler.empty() && !huge && below(2) == 0)
    config += fmt::format("sweep.repeats = {}\n", 1 + below(3));
  if (below(8) == 0) config += "stop.sweep.loss = '<= 2'\n";
  return {.seed = seed,
          .config = config + "[scheduler]\n" + scheduler,
          .most_slots = slots,
          .straggling = one_of({0.0, 0.05}),
          .failing = one_of({0.0, 0.02, 0.2}),
          .leaving = one_of({0.0, 0.0, 0.1}),
          .damaging = one_of({0.0, 0.3}),
          .bad_slot = below(4) == 0,
          .cuts = below(huge ? 3 : 8),
          .interruptions = below(huge ? 2 : 3),
          .retrying = below(4) == 0};
}

History simulate(const Scenario& scenario) {
  try {
    return run_to_the_end(scenario);
  } catch (const std::exception& error) {
    throw std::logic_error(
        fmt::format("seed {}: {}, with\n{}", scenario.seed, error.what(), scenario.config));
  }
}

}  // namespace hpsweep
