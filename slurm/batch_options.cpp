#include "slurm/batch_options.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/base/value.hpp"
#include "slurm/node.hpp"

namespace hpsweep::slurm {
namespace {

constexpr std::int64_t largest_count = 1'000'000;

std::string option_name(std::string_view key) {
  std::string name = lower_case(key);
  std::ranges::replace(name, '_', '-');
  return name;
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::optional<std::int64_t> parse_count(std::string_view text) {
  const auto count = parse_number<std::int64_t>(text);
  return count && *count >= 0 && *count <= largest_count ? count : std::nullopt;
}

// The count in "4" or "a100:4", summed over a list of types.
std::optional<std::int64_t> parse_gpu_count(std::string_view text) {
  std::int64_t total = 0;
  for (const std::string_view item : split(text, ',')) {
    const auto count = parse_count(split(item, ':').back());
    if (!count) return std::nullopt;
    total += *count;
  }
  return std::min(total, largest_count);
}

Value::List items_of(const Value& value) {
  const auto* list = as<Value::List>(value);
  return list != nullptr ? *list : Value::List{value};
}

// A list is joined by commas, as sbatch takes it.
std::optional<std::string> value_text(const Value& value) {
  std::vector<std::string> texts;
  for (const Value& item : items_of(value)) {
    if (as<std::string>(item) == nullptr && !as_number(item)) return std::nullopt;
    const auto integer = as_integer(item);
    texts.push_back(integer ? std::to_string(*integer) : to_plain_text(item));
  }
  return join(texts, ",");
}

// A bare number is minutes, as in sbatch.
std::optional<std::string> time_text(const std::string& text) {
  if (is_one_of(lower_case(text), {"unlimited", "infinite"})) return "UNLIMITED";
  const auto duration = parse_duration(parse_number<double>(text) ? text + "m" : text);
  if (!duration || *duration <= 0) return std::nullopt;
  const auto seconds = std::llround(std::ceil(*duration));
  return fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

// As in "0-19%5" and "1,3,10-20:2".
bool is_array_range(std::string_view text) {
  const auto limited = split(text, '%');
  if (limited.size() > 2 || (limited.size() == 2 && !(parse_count(limited[1]) > 0))) return false;
  return std::ranges::all_of(split(limited[0], ','), [](std::string_view item) {
    const auto stepped = split(item, ':'), ends = split(stepped[0], '-');
    const bool step_fits = stepped.size() == 1 ||
                           (stepped.size() == 2 && ends.size() == 2 && parse_count(stepped[1]) > 0);
    return step_fits && ends.size() <= 2 && parse_count(ends.front()) &&
           parse_count(ends.back()) >= parse_count(ends.front());
  });
}

// What the value must be, if it is not.
std::optional<std::string_view> unmet_need(const std::string& name, const Value& value) {
  const auto unless = [](bool met, std::string_view need) {
    return met ? std::nullopt : std::optional(need);
  };
  if (name == "setup") {
    const auto is_line = [](const Value& item) {
      return as<std::string>(item) != nullptr && as<std::string>(item)->find('\0') == size_t(-1);
    };
    return unless(std::ranges::all_of(items_of(value), is_line),
                  R"(a list of shell commands, such as ["module load cuda"])");
  }
  const std::string text = value_text(value).value_or("");
  if (name == "launcher") {
    return unless(is_one_of(lower_case(text), {"srun", "mpirun"}), R"("srun" or "mpirun")");
  }
  if (is_one_of(name, {"time", "time-min"})) {
    return unless(time_text(text).has_value(), R"(a duration, such as "90m" or "1-12:00:00")");
  }
  if (name == "array") {
    // To sbatch, 20 is the one task of that number, which is never what was meant.
    return unless(value == Value{false} || (is_array_range(text) && !(parse_count(text) > 0)),
                  R"(a range of tasks, such as "0-19" for 20 jobs, or "0-19%5" for 5 at a time)");
  }
  if (name == "mpi" && value == Value{true}) {
    return R"(a name from srun --mpi=list, such as "pmi2", or false for the site's default)";
  }
  if (name == "nodes") {
    const auto ends = split(text, '-');
    return unless(ends.size() <= 2 && parse_count(ends.front()) > 0 &&
                      parse_count(ends.back()) >= parse_count(ends.front()),
                  R"(a whole number from 1 to 1,000,000, or a range such as "2-4")");
  }
  if (is_one_of(name,
                {"ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu"})) {
    return unless(parse_count(text) > 0, "a whole number from 1 to 1,000,000");
  }
  if (is_one_of(name, {"gpus", "gpus-per-node", "gpus-per-task"})) {
    return unless(parse_gpu_count(text).has_value(),
                  R"(a whole number or "a100:4" (shares go in trial.gpus_per_rank))");
  }
  if (as<bool>(value) != nullptr) return std::nullopt;
  const auto is_control = [](unsigned char c) { return c < 0x20 || c == 0x7f; };
  return unless(!text.empty() && std::ranges::none_of(text, is_control),
                "one line of text, a number, a list of those, or true for a flag");
}

}  // namespace

std::optional<std::string> option_problem(std::string_view key, const Value& value) {
  const std::string name = option_name(key);
  if (name.size() < 2 || name.front() == '-' ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    return fmt::format(
        "slurm.{} is not a long option of sbatch; write a name such as cpus_per_task",
        toml_key(key));
  }
  if (is_one_of(name, {"wrap", "wait"})) {
    return fmt::format(
        "slurm.{} cannot be used in a job that may have to submit itself again; remove it", key);
  }
  const auto need = unmet_need(name, value);
  if (!need) return std::nullopt;
  return fmt::format("slurm.{} is {}; make it {}", key, first_line(to_toml(value), 60), *need);
}

BatchOptions::BatchOptions(const BatchJob& job) {
  std::optional<bool> names_mpirun;
  for (const auto& [key, value] : job.options) {
    if (const auto problem = option_problem(key, value)) reject("{}", *problem);
    const std::string name = option_name(key), written = value_text(value).value_or("");
    if (name == "setup") {
      for (const Value& line : items_of(value)) setup_.push_back(*as<std::string>(line));
    } else if (name == "launcher") {
      names_mpirun = lower_case(written) == "mpirun";
    } else if (name == "mpi") {
      mpi_ = written;
    } else {
      // As in sbatch the last wins, so that --set overrides either spelling of a key.
      std::erase_if(options_, [&](const Option& option) { return option.name == name; });
      const bool is_time = is_one_of(name, {"time", "time-min"});
      const bool* flag = as<bool>(value);
      options_.push_back({name, is_time ? *time_text(written) : written, flag == nullptr || *flag});
    }
  }
  uses_mpirun_ = names_mpirun.value_or(job.needs_mpirun && !mpi_);
  check_signal();
  joins_ = job.join || text("array");
  gpus_per_rank_ = job.request.gpus_per_rank.value_or(asks_for_gpus() ? 1 : 0);
  if (!text("ntasks") && !text("ntasks-per-node") && !text("ntasks-per-gpu")) {
    add_tasks(job.request.ranks_per_trial);
  }
  add_nodes(job.request.ranks_per_trial);
  place_gpus(job.request.ranks_per_trial);
}

// The option takes the place of the script's own warning, so it must have the same effect.
void BatchOptions::check_signal() {
  const auto option = std::ranges::find(options_, "signal", &Option::name);
  if (option == options_.end() || !option->on) return;
  const std::string written = lower_case(option->value);
  const auto parts = split(written, ':'), timed = split(parts.back(), '@');
  const std::string_view targets = parts.size() == 2 ? parts.front() : "";
  const auto lead = timed.size() == 2 ? parse_count(timed.back()) : 60;
  if (parts.size() > 2 || timed.size() > 2 || !is_one_of(targets, {"", "b", "r", "br", "rb"}) ||
      !is_one_of(timed.front(), {"usr1", "sigusr1", "10", "usr2", "sigusr2", "12"}) || !lead ||
      *lead > 65'535) {
    reject(
        R"(slurm.signal is "{}", but a job is requeued only after USR1 or USR2, sent at most 65535 )"
        R"(seconds before its end; write "USR1@300", or remove it)",
        first_line(option->value, 60));
  }
  // A signal to the job's steps would reach mpirun's daemons, and not the ranks on the first node.
  if (uses_mpirun_ && targets.find('b') == targets.npos)
    option->value.insert(0, parts.size() == 2 ? "B" : "B:");
}

// One task for each GPU or share of one. Without GPUs, enough for a trial and one on each node.
void BatchOptions::add_tasks(int ranks_per_trial) {
  const auto fitting = [&](std::int64_t gpus) {
    return gpus_per_rank_ <= 0 ? gpus : ranks_fitting(gpus, gpus_per_rank_);
  };
  const auto add = [&](const char* name, std::int64_t tasks) {
    options_.push_back({name, std::to_string(std::min(tasks, largest_count))});
  };
  if (gpus_per_node() > 0) {
    add("ntasks-per-node", fitting(*gpus_per_node()));
  } else if (text("gpus") && gpus() > 0) {
    add("ntasks", fitting(*gpus()));
  } else if (nodes()) {
    add("ntasks-per-node", (ranks_per_trial + *nodes() - 1) / *nodes());
  } else {
    add("ntasks", ranks_per_trial);
  }
}

// Where only a node's size is given, as many nodes as the largest trial takes.
void BatchOptions::add_nodes(int ranks_per_trial) {
  std::int64_t on_a_node = count("ntasks-per-node").value_or(0);
  if (gpus_per_rank_ > 0 && gpus_per_node() > 0) on_a_node = std::min(on_a_node, *gpus_per_node());
  if (on_a_node == 0 || on_a_node >= ranks_per_trial || mentions("nodes") || mentions("ntasks") ||
      mentions("nodelist") || mentions("gpus"))
    return;
  options_.push_back({"nodes", std::to_string((ranks_per_trial + on_a_node - 1) / on_a_node)});
}

void BatchOptions::place_gpus(int ranks_per_trial) {
  if (gpus_per_rank_ <= 0) return;
  // SLURM 22.05 spreads the tasks without regard to a total of GPUs.
  const std::string total = text("gpus").value_or("");
  const int each = gpus_each_rank_sees(gpus_per_rank_);
  const bool is_loose = count("ntasks") > 1 && gpus() == *count("ntasks") * each &&
                        gpus_per_rank_ >= 1 && !total.empty() && total.find(',') == total.npos &&
                        !gpus_per_task() && !gpus_per_node() && !mentions("ntasks-per-node") &&
                        !mentions("ntasks-per-gpu");
  if (is_loose)
    options_.push_back(
        {"gpus-per-task", total.substr(0, total.rfind(':') + 1) + std::to_string(each)});
  // These two imply a binding. Under device cgroups it hides a trial's other GPUs, and NCCL fails.
  const bool binds = gpus_per_task() || text("ntasks-per-gpu");
  if (binds && (is_loose || ranks_per_trial > 1) && !mentions("gpu-bind") && !mentions("tres-bind"))
    options_.push_back({"gpu-bind", "none"});
}

bool BatchOptions::mentions(std::string_view name) const {
  return std::ranges::count(options_, name, &Option::name) > 0;
}

std::optional<std::string> BatchOptions::text(std::string_view name) const {
  const auto found = std::ranges::find(options_, name, &Option::name);
  return found != options_.end() && found->on ? std::optional(found->value) : std::nullopt;
}

std::optional<std::int64_t> BatchOptions::count(std::string_view name) const {
  return parse_count(text(name).value_or(""));
}

std::optional<std::int64_t> BatchOptions::nodes() const {
  const std::string range = text("nodes").value_or("");
  return parse_count(split(range, '-').front());
}

// The nodes that the job will have, unless SLURM chooses.
std::optional<std::int64_t> BatchOptions::node_count() const {
  if (text("nodes")) return count("nodes");
  const auto total = count("ntasks"), per_node = count("ntasks-per-node");
  if (total && per_node) return (*total + *per_node - 1) / *per_node;
  if (total > 1 || text("nodelist") || text("gpus")) return std::nullopt;
  return 1;
}

std::optional<std::int64_t> BatchOptions::tasks() const {
  if (const auto total = count("ntasks")) return total;
  const auto per_node = count("ntasks-per-node"), per_gpu = count("ntasks-per-gpu");
  if (per_node && node_count()) return *per_node * *node_count();
  if (per_gpu && !gpus_per_task() && gpus()) return *per_gpu * *gpus();
  return std::nullopt;
}

// From a list of items such as "gpu", "gpu:a100:4" and "gres/gpu:a100=4".
std::optional<std::int64_t> BatchOptions::count_resource(std::string_view option,
                                                         std::string_view resource) const {
  std::string list = text(option).value_or("");
  std::ranges::replace(list, '=', ':');
  std::optional<std::int64_t> total;
  for (std::string_view item : split(list, ',')) {
    if (item.starts_with("gres/") || item.starts_with("gres:")) item.remove_prefix(5);
    const auto parts = split(item, ':');
    if (parts.front() == resource)
      total = total.value_or(0) + parse_count(parts.back()).value_or(1);
  }
  return total;
}

std::optional<std::int64_t> BatchOptions::gpus_per_node() const {
  const auto written = text("gpus-per-node");
  return written ? parse_gpu_count(*written) : count_resource("gres", "gpu");
}

std::optional<std::int64_t> BatchOptions::gpus_per_task() const {
  const auto written = text("gpus-per-task");
  return written ? parse_gpu_count(*written) : count_resource("tres-per-task", "gpu");
}

std::optional<std::int64_t> BatchOptions::gpus() const {
  if (const auto written = text("gpus")) return parse_gpu_count(*written);
  if (gpus_per_node() && node_count()) return *gpus_per_node() * *node_count();
  if (gpus_per_task() && tasks()) return *gpus_per_task() * *tasks();
  return std::nullopt;
}

std::optional<std::int64_t> BatchOptions::shards_per_node() const {
  return count_resource("gres", "shard");
}

bool BatchOptions::asks_for_gpus() const {
  const auto counts_gpus = [&](const char* name) {
    return parse_gpu_count(text(name).value_or("")) > 0;
  };
  const auto asks_for_part_of_one = [&](const char* name) {
    return count_resource(name, "shard") > 0 || count_resource(name, "mps") > 0;
  };
  return gpus_per_node() > 0 || gpus_per_task() > 0 || counts_gpus("gpus") ||
         counts_gpus("gpus-per-socket") || asks_for_part_of_one("gres") ||
         asks_for_part_of_one("tres-per-task");
}

bool BatchOptions::may_come_with_gpus() const {
  constexpr std::array names{"partition", "constraint", "prefer",      "nodelist", "nodefile",
                             "exclusive", "qos",        "reservation", "clusters", "gres"};
  return std::ranges::any_of(names, [&](const char* name) { return text(name).has_value(); });
}

}  // namespace hpsweep::slurm
