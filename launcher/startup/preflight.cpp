#include <fcntl.h>
#include <unistd.h>

#include "core/base/backoff.hpp"
#include "launcher/leader/transport.hpp"
#include "launcher/startup/job.hpp"
#include "launcher/store/directory_probe.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/system/signals.hpp"
#include "slurm/mpi_choice.hpp"
#include "sweep/study/configure.hpp"

// All that happens between MPI_Init and the first trial.
namespace hpsweep {
namespace {

using slurm::Finding;
using slurm::Severity;

std::vector<std::string> placements_of(const slurm::Plan& plan) {
  const std::vector<int> watchers = coordinator_watchers(plan);
  const std::string job = random_name();
  std::map<std::string, int> ranks_by_node;
  for (const slurm::RankPlan& rank : plan.ranks)
    ranks_by_node[rank.node] += rank.slots.empty() ? 0 : 1;
  std::vector<std::string> texts;
  for (const slurm::RankPlan& rank : plan.ranks) {
    Placement placement{.self = rank,
                        .layers = plan.layers.back() + 1,
                        .coordinator_node = plan.ranks[0].node,
                        .watches_coordinator = std::ranges::count(watchers, rank.rank) > 0,
                        .job = job,
                        .ranks_on_node = std::max(1, ranks_by_node[rank.node])};
    for (const int index : rank.slots) {
      SlotPlan& slot = placement.slots.emplace_back(SlotPlan{index, plan.layers[index]});
      for (const int member : plan.slots[index]) slot.members.push_back(plan.ranks[member]);
    }
    texts.push_back(encode(placement));
  }
  return texts;
}

struct SharedConfig {
  std::string text;
  std::optional<DataLayout> data;
  LaunchCode code;
  void fields(auto& visit) { visit(text, data, code); }
};

// A trial may wait at a breakpoint for any time, but only where someone can type.
void allow_debugging(TrialConfig& trial) {
  trial.entry.code.reads_input = true;
  if (::isatty(STDIN_FILENO) == 0) return;
  trial.timeout.reset();
  trial.stall_timeout = 0;
}

Finding fabric_finding(const std::string& who, const std::string& what) {
  return {Severity::error, "fabric", fmt::format("the network test failed on {}: {}", who, what),
          "leave a bad node out with --exclude; if every node fails, name the network in "
          "OMPI_MCA_btl_tcp_if_include or NCCL_SOCKET_IFNAME"};
}

}  // namespace

bool Job::prepare(const ConfigSource& source) {
  if (const auto finding = mpi_ ? slurm::check_world_size(environment_, mpi_->library.kind,
                                                          mpi_->text(), world_->size())
                                : std::nullopt) {
    plan_.findings = {*finding};
    return false;
  }
  share_config(source);
  if (!place_ranks()) return false;

  rendezvous_->together("binding to the CPUs", [&] {
    if (placement_.self.bind) slurm::bind_process(placement_.self.cpus);
  });
  rendezvous_->begin("forming the slots");
  take_seats();
  memory_.emplace();
  context_.reset(new RankContext{*world_, loaded_.config, placement_, seats_});

  if (!check_directory() || !load_trial() || !test_fabric()) return false;
  if (loaded_.data) load_data();
  return true;
}

// All communicators are made now. Making one blocks until every member has come, and holds the
// lock on MPI, so a frozen rank would later silence its neighbours' heartbeats.
void Job::take_seats() {
  for (int layer = 0; layer < placement_.layers; ++layer) {
    const auto own = std::ranges::find(placement_.slots, layer, &SlotPlan::layer);
    const bool has_slot = own != placement_.slots.end();
    seats_.emplace_back(has_slot ? *own : SlotPlan(), world_->rank());
    if (!has_slot && (!placement_.slots.empty() || layer > 0)) seats_.pop_back();
  }
}

void Job::share_config(const ConfigSource& source) {
  rendezvous_->begin("reading the config");
  const std::string text = rendezvous_->scatter([&] {
    loaded_ = load_config(source);
    if (source.is_replay && world_->size() == 1) allow_debugging(loaded_.config.trial);
    return std::vector{
        encode(SharedConfig{loaded_.text, loaded_.data, loaded_.config.trial.entry.code})};
  });
  if (world_->rank() == 0) return;
  auto shared = decode<SharedConfig>(text);
  loaded_ = {read_stored_config(shared.text), shared.text, std::move(shared.data)};
  loaded_.config.trial.entry.code = std::move(shared.code);
  loaded_.config.trial.entry.use_copied_program();
}

bool Job::place_ranks() {
  const Config& config = loaded_.config;
  rendezvous_->begin("looking at the CPUs and GPUs");
  const auto answers = rendezvous_->gather(
      [&] { return encode(slurm::observe(config.trial.sizing.gpus_per_rank != 0)); });
  const std::string text = rendezvous_->scatter([&] {
    rendezvous_->throw_first_failure(answers);
    std::vector<slurm::RankFacts> facts;
    facts.reserve(answers.size());
    for (const auto& answer : answers) facts.push_back(decode<slurm::RankFacts>(answer.text));
    plan_ = slurm::make_plan(facts, resource_request(loaded_));
    plan_.findings.insert(plan_.findings.end(), loaded_.findings.begin(), loaded_.findings.end());
    rendezvous_->set_namer([this](const std::vector<int>& ranks) { return name(ranks); });
    return slurm::has_error(plan_.findings) ? std::vector<std::string>(1) : placements_of(plan_);
  });
  if (!text.empty()) placement_ = decode<Placement>(text);
  return !text.empty();
}

std::string Job::name(const std::vector<int>& ranks) const {
  return ranks_and_nodes(plan_.ranks, ranks);
}

bool Job::check_on_every_rank(
    const std::function<std::string()>& find_problem,
    const std::function<Finding(const std::string&, const std::string&)>& describe) {
  const auto answers = rendezvous_->gather(find_problem);
  const std::string verdict = rendezvous_->scatter([&] {
    rendezvous_->throw_first_failure(answers);
    std::vector<int> ranks;
    for (int rank = 0; rank < std::ssize(answers); ++rank) {
      if (!answers[rank].text.empty()) ranks.push_back(rank);
    }
    std::vector<Finding> found;
    if (!ranks.empty()) found.push_back(describe(name(ranks), answers[ranks.front()].text));
    slurm::drop_ignored(found, loaded_.config.ignored_findings);
    plan_.findings.insert(plan_.findings.begin(), found.begin(), found.end());
    return std::vector<std::string>{encode(found.empty())};
  });
  return decode<bool>(verdict);
}

// A path can exist on every node and be a different directory on each, as /tmp is.
bool Job::check_directory() {
  const fs::path& directory = loaded_.config.directory;
  rendezvous_->begin("looking at the sweep's directory");
  std::optional<PendingFile> probe;
  const fs::path probe_file = rendezvous_->scatter([&] {
    const bool one_node = std::ranges::count(plan_.ranks, plan_.ranks[0].node,
                                             &slurm::RankPlan::node) == world_->size();
    if (one_node) return std::vector<std::string>(1);
    probe.emplace(nearest_existing(directory) / fmt::format("probe-{:.6f}", unix_seconds()));
    return std::vector{
        File::try_open(probe->temporary(), O_WRONLY | O_CREAT) ? probe->temporary().string() : ""};
  });
  return check_on_every_rank(
      [&]() -> std::string {
        if (!memory_->is_leader()) return "";
        if (const auto why = why_unwritable(directory))
          return fmt::format("it cannot be written ({})", *why);
        constexpr double cache_seconds = 3;  // A network file system may take a moment to show it.
        std::error_code unknown;
        for (const Backoff backoff; !probe_file.empty() && !fs::exists(probe_file, unknown);
             backoff.pause()) {
          if (backoff.waited() > cache_seconds)
            return "it is not the same directory as on " + placement_.coordinator_node;
        }
        return "";
      },
      [&](const std::string& who, const std::string& what) {
        return directory_finding(directory, who, what);
      });
}

bool Job::load_trial() {
  rendezvous_->begin("loading the trial's code");
  return check_on_every_rank(
      [&] {
        if (placement_.slots.empty()) return std::string();
        runner_ = make_runner(loaded_.config, &placement_);
        catch_signals();
        const auto problem = placement_.self.gpus.empty() ? std::nullopt : runner_->gpu_problem();
        if (problem) placement_.self.gpus.clear();  // In case the finding is ignored.
        return problem.value_or("");
      },
      [](const std::string& who, const std::string& what) {
        return Finding{Severity::error, "gpu-missing",
                       fmt::format("{} cannot use a GPU: {}", who, what),
                       "build with CUDA, NCCL and a CUDA LibTorch, or set trial.gpus_per_rank = 0 "
                       "to train on the CPU"};
      });
}

bool Job::test_fabric() {
  if (std::ranges::count(loaded_.config.ignored_findings, "fabric") > 0) {
    if (runner_) runner_->attach(*context_, rendezvous_->timeout_seconds());
    return true;
  }
  const double timeout = std::min(rendezvous_->timeout_seconds(), 120.0);
  rendezvous_->begin("testing the slots", timeout + 2);
  try {
    return check_on_every_rank(
        [&]() -> std::string {
          if (!runner_) return "";
          runner_->attach(*context_, timeout);
          try {
            // All ranks go through the layers in one order, so none waits for another for good.
            const double deadline = steady_seconds() + timeout;
            for (Seat& seat : seats_) {
              context_->seat = &seat;
              seat.comm.set_deadline(deadline);
              const int counted = seat.comm.all_reduce(1);
              if (counted != seat.comm.size())
                fail("it counted {} ranks of {}", counted, seat.comm.size());
              runner_->test_connection();
              seat.comm.set_deadline(std::nullopt);
            }
            return "";
          } catch (const std::exception& error) {
            return error.what();
          }
        },
        fabric_finding);
  } catch (const RanksMissing& missing) {
    plan_.findings.insert(
        plan_.findings.begin(),
        fabric_finding(name(missing.ranks), "no answer for " + duration_text(timeout)));
    ranks_lost_ = true;
    return false;
  }
}

void Job::load_data() {
  const DataLayout& layout = *loaded_.data;
  std::span<std::byte> memory;
  rendezvous_->together("reading the data", [&] {
    memory = memory_->allocate(layout.bytes());
    if (!memory_->is_leader()) return;
    const auto source = open_data(*loaded_.config.data);
    if (source->layout() != layout) {
      reject("{} holds other data than on {}; copy the same files to every node",
             loaded_.config.data->path.string(), placement_.coordinator_node);
    }
    source->read_into(memory);
  });
  rendezvous_->together("splitting the data", [&] {
    data_ = view_data(loaded_.config, layout, memory);
    if (runner_) runner_->use_data(*data_);
  });
}

}  // namespace hpsweep
