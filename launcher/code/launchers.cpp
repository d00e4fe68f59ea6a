#include "launcher/code/launchers.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "launcher/code/project.hpp"

namespace hpsweep {
namespace {

using slurm::Finding;
using slurm::Severity;

struct LauncherCall {
  bool is_torchrun = false;                    // Or else accelerate launch.
  std::size_t first_option = 0;                // Its place in the command.
  std::map<std::string, std::string> options;  // With _ for -, as both launchers take either.

  [[nodiscard]] const char* name() const { return is_torchrun ? "torchrun" : "accelerate launch"; }
  [[nodiscard]] bool has(const char* option) const { return options.contains(option); }
  [[nodiscard]] std::string value(const char* option) const {
    return has(option) ? options.at(option) : "";
  }
  [[nodiscard]] std::optional<int> processes() const {
    return parse_number<int>(value(is_torchrun ? "nproc_per_node" : "num_processes"));
  }
};

std::optional<LauncherCall> find_launcher(const std::vector<std::string>& command) {
  LauncherCall call;
  for (std::size_t at = 0; at < command.size() && call.first_option == 0; ++at) {
    const std::string name = fs::path(command[at]).filename();
    if (name.ends_with(".py")) break;
    call.is_torchrun =
        name == "torchrun" || name == "torch.distributed.run" || name == "torch.distributed.launch";
    const bool is_accelerate =
        name == "accelerate-launch" || name == "accelerate.commands.launch" ||
        (name == "launch" && at > 0 && fs::path(command[at - 1]).filename() == "accelerate");
    if (call.is_torchrun || is_accelerate) call.first_option = at + 1;
  }
  if (call.first_option == 0) return std::nullopt;
  for (std::size_t at = call.first_option; at < command.size(); ++at) {
    const std::string& word = command[at];
    if (word.ends_with(".py") || word == "-m" || word == "--module") break;
    if (!word.starts_with("--")) continue;
    const std::size_t equals = word.find('=');
    std::string name = word.substr(2, equals - 2);
    std::ranges::replace(name, '-', '_');
    if (name == "nproc") name = "nproc_per_node";
    call.options[name] = equals != word.npos       ? word.substr(equals + 1)
                         : at + 1 < command.size() ? command[at + 1]
                                                   : "";
  }
  return call;
}

std::optional<Finding> check_ranks(const LauncherCall& call, int ranks) {
  const std::string nodes = call.value(call.is_torchrun ? "nnodes" : "num_machines");
  if (ranks == 1 || (!nodes.empty() && nodes != "1")) return std::nullopt;
  return Finding{
      Severity::warning, "launcher-ranks",
      fmt::format("each of a trial's {} ranks starts {}, so they train {} separate copies", ranks,
                  call.name(), ranks),
      fmt::format("start the script with python, since hpsweep sets the variables that {} would; "
                  "or set trial.ranks = 1, with trial.gpus_per_rank for its processes",
                  call.name())};
}

std::optional<Finding> check_gpus(const LauncherCall& call, const Config& config) {
  const bool has_gpus = environment_variable("CUDA_VISIBLE_DEVICES") ||
                        environment_variable("ROCR_VISIBLE_DEVICES") ||
                        std::ranges::any_of(config.slurm, [](const Value::Entry& option) {
                          return option.name.starts_with("gpus") ||
                                 (option.name == "gres" &&
                                  to_plain_text(option.value).find("gpu") != std::string::npos);
                        });
  const double gpus = config.trial.sizing.gpus_per_rank.value_or(has_gpus ? 1 : 0);
  const int processes = call.processes().value_or(1);
  if (config.trial.sizing.most_ranks() > 1 || gpus == 0 || processes <= std::max(gpus, 1.0))
    return std::nullopt;
  return Finding{Severity::warning, "launcher-gpus",
                 fmt::format("{} starts {} processes, but a trial sees one GPU{}", call.name(),
                             processes, gpus > 1 ? fmt::format(" for only {} of them", gpus) : ""),
                 fmt::format("set trial.gpus_per_rank = {}", processes)};
}

std::optional<Finding> check_port(const LauncherCall& call) {
  if (call.has("standalone")) return std::nullopt;
  const std::string endpoint = call.value("rdzv_endpoint");
  const bool has_store =
      !endpoint.empty() || (call.is_torchrun && call.value("rdzv_backend") == "c10d");
  const char* option = has_store          ? "rdzv_endpoint"
                       : call.is_torchrun ? "master_port"
                                          : "main_process_port";
  std::string port = call.value(option);
  if (has_store) {
    const std::size_t colon = endpoint.rfind(':');
    port = colon != endpoint.npos ? endpoint.substr(colon + 1) : "29400";
    if (colon == endpoint.npos && endpoint.find('$') != endpoint.npos) return std::nullopt;
  }
  if (parse_number<int>(port).value_or(0) == 0) return std::nullopt;
  return Finding{
      Severity::warning, "port-clash",
      fmt::format(
          "{} listens on port {} in every trial, so trials on one node fail or join each other",
          call.name(), port),
      fmt::format(R"(in trial.command, write "--{}={}${{MASTER_PORT}}")", option,
                  has_store ? "${MASTER_ADDR}:" : "")};
}

std::optional<Finding> check_hydra(const Entry& entry) {
  const bool has_own_folder =
      !fixed_text(entry.cwd) || std::ranges::any_of(entry.command, [](const std::string& word) {
        return word.find("hydra.run.dir=") != word.npos && !fixed_text(word);
      });
  const auto is_hydra_app = [](const fs::path& file) {
    return file.extension() == ".py" &&
           read_file(file).value_or("").find("@hydra.main") != std::string::npos;
  };
  if (has_own_folder || std::ranges::none_of(named_files(entry), is_hydra_app)) return std::nullopt;
  return Finding{Severity::warning, "hydra-output",
                 "Hydra names its output directory by the time, so trials that start in the same "
                 "second write over each other's files",
                 R"(add "hydra.run.dir='{trial.dir}'" to trial.command)"};
}

}  // namespace

std::vector<Finding> check_launcher(const Config& config) {
  const Entry& entry = config.trial.entry;
  if (entry.kind != Entry::Kind::command) return {};
  // An argument may be a line for a shell.
  std::vector<std::string> words;
  const std::string line = join(entry.wrapper, " ") + " " + join(entry.command, " ");
  for (const std::string_view word : split(line, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  std::vector<Finding> findings;
  const auto add = [&](const std::optional<Finding>& finding) {
    if (finding) findings.push_back(*finding);
  };
  const auto call = find_launcher(words);
  if (call) add(check_ranks(*call, config.trial.sizing.most_ranks()));
  if (call) add(check_gpus(*call, config));
  if (call && config.all_trials() > 1) add(check_port(*call));
  if (config.all_trials() > 1) add(check_hydra(entry));
  return findings;
}

void adapt_to_launcher(const TrialConfig& trial, Child::Options& options) {
  Variables& variables = options.variables;
  const std::string port = variables.at("MASTER_PORT");
  variables.try_emplace("PET_MASTER_PORT", port);  // torchrun's default for --master-port.
  const auto call = find_launcher(options.command);
  if (!call) return;
  if (!call->is_torchrun) {
    if (call->has("main_process_port")) return;
    options.command.insert(
        options.command.begin() + static_cast<std::ptrdiff_t>(call->first_option),
        "--main_process_port=" + port);
    return;
  }
  const auto threads = parse_number<int>(variables["OMP_NUM_THREADS"]);
  const bool user_has_set_threads =
      std::ranges::count(trial.entry.env, "OMP_NUM_THREADS", &Entry::Pairs::value_type::first) > 0;
  // "gpu" and "auto" mean one for each GPU.
  const int workers = call->processes().value_or(
      call->has("nproc_per_node") ? static_cast<int>(trial.sizing.gpus_per_rank.value_or(1)) : 1);
  if (threads && workers > 1 && !user_has_set_threads)
    variables["OMP_NUM_THREADS"] = std::to_string(std::max(1, *threads / workers));
}

std::string_view without_launcher_report(std::string_view output) {
  static const RE2 report(
      R"((?m)(^[WE]\d{4} .*elastic/multiprocessing/api|^\w+:torch\.distributed\.elastic|)"
      R"(^Traceback .*\n(?: .*\n)*? .*accelerate/commands/launch\.py))",
      RE2::Latin1);
  re2::StringPiece found;
  const bool has_report = RE2::PartialMatch({output.data(), output.size()}, report, &found);
  const std::string_view before = has_report ? output.substr(0, found.data() - output.data()) : "";
  return trim(before).empty() ? output : before;
}

}  // namespace hpsweep
