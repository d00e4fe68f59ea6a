#include "launcher/worker/runners/plugin.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <deque>
#include <iostream>

#include <map>
#include "core/base/error.hpp"
#include "core/comm/gpu.hpp"
#include "launcher/store/notes.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/system/procfs.hpp"
#include "launcher/system/version.hpp"
#include "launcher/worker/runners/crash.hpp"
#include "launcher/worker/runners/plugin_trial.hpp"
#include "slurm/gpu_share.hpp"
#include "slurm/gpus.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {
namespace {

fs::path gpu_module() { return library_directory() / "libhpsweep_nccl.so"; }

fs::path plugin_path(const std::string& plugin) {
  return plugin.starts_with('/') ? fs::path(plugin) : module_directory() / (plugin + ".so");
}

// Never closed: a library's threads and exit handlers outlive any use of it.
class Library {
 public:
  Library(const fs::path& path, ExitStatus status) : handle_(::dlopen(path.c_str(), RTLD_NOW)) {
    if (handle_ != nullptr) return;
    throw Error(
        fmt::format("cannot load {}: {}; build it against this hpsweep, and load the modules "
                    "that it was built with",
                    path.string(), ::dlerror()),
        status);
  }

  // Looks in the libraries that it needs too.
  template <class T>
  [[nodiscard]] T* find(const char* symbol) const {
    return reinterpret_cast<T*>(::dlsym(handle_, symbol));
  }

 private:
  void* handle_;
};

class PluginRunner final : public Runner {
 public:
  PluginRunner(const Config& config, const fs::path& path) : library_(path, ExitStatus::bad_input) {
    const auto* abi = library_.find<const int>("hpsweep_abi");
    train_ = library_.find<void(Trial&)>("hpsweep_trial");
    if (abi != nullptr && *abi != plugin_abi) {
      reject(
          "the plugin {} was built for ABI version {}, and this hpsweep has version {}; build it "
          "again",
          path.string(), *abi, plugin_abi);
    }
    if (abi == nullptr || train_ == nullptr) {
      reject("{} is not an hpsweep plugin; define its training function with HPSWEEP_TRIAL",
             path.string());
    }
    if (!config.data && library_.find<const int>("hpsweep_uses_data") != nullptr) {
      reject("the plugin {} needs data; add [data] with its path", path.stem().string());
    }
    tools_.calls_epochs = library_.find<const int>("hpsweep_calls_epochs") != nullptr;
    if (auto* framework = library_.find<Framework*()>("hpsweep_framework"))
      tools_.framework = framework();
    uses_cuda_ = tools_.framework != nullptr ? tools_.framework->has_cuda()
                                             : library_.find<void>("cudaSetDevice") != nullptr;
  }

  [[nodiscard]] std::optional<std::string> gpu_problem() const override {
    if ((tools_.framework != nullptr || uses_cuda_) && slurm::ask_driver({}).amd)
      return "these GPUs are AMD's, which only Python and command trials can use";
    if (tools_.framework != nullptr && !uses_cuda_)
      return "the plugin's LibTorch was built without CUDA";
    if (uses_cuda_ && !fs::exists(gpu_module()))
      return "this hpsweep has no CUDA and NCCL, for which plugins need a build from source";
    return std::nullopt;
  }

  void attach(RankContext& context, double timeout_seconds) override {
    tools_.connect_gpu = [this, &context, timeout_seconds]() -> Communicator& {
      Gpu*& gpu = gpus_[context.seat];
      if (!gpu) gpu = open_gpu(context, timeout_seconds);
      gpu_ = gpu;
      gpu->connect();
      return *gpu_;
    };
    // A plugin that links no CUDA runtime gets NCCL only if it asks.
    on_gpu_ = uses_cuda_ && !context.placement.self.gpus.empty();
    const TrialConfig& trial = context.config.trial;
    if (on_gpu_ && trial.limit_gpu_memory)
      gpu_bytes_ =
          slurm::ask_driver({}).devices.at(context.placement.self.gpus.front()).memory_bytes;
    has_several_seats_ = context.seats.size() > 1;
  }

  void test_connection() override {
    if (!on_gpu_) return;
    tools_.connect_gpu();
    // A connection takes GPU memory, so a slot that may never be used connects again at its first
    // run.
    if (has_several_seats_) gpu_.load()->abort();
  }

  void use_data(const Dataset& data) override { tools_.data = &data; }

  void prepare_thread(RankContext& context) override {
    crash::install_handlers(context);
    context.activity.busy_task = thread_id();
  }

  void run(TrialRun& run) override {
    crash::blame(run.assignment().trial, run.assignment().run);
    gpu_ = gpus_[run.context().seat];
    // A thread that a trial has left running may still call it. Its Trial stays for a while, so
    // that the call is refused, and does not reach a later trial at the same address.
    constexpr std::size_t most_kept = 512;
    if (trials_.size() == most_kept) trials_.pop_front();
    PluginTrial& trial = trials_.emplace_back(run, tools_);
    const std::unique_ptr<PluginTrial, decltype([](PluginTrial* it) { it->end(); })> ending(&trial);
    if (on_gpu_) trial.gpu_communicator();
    if (tools_.framework != nullptr) {
      tools_.framework->begin(trial);
      const slurm::GpuShare share{run.assignment().gpu_share, gpu_bytes_.value_or(0)};
      // The limit of an earlier trial's share stays until it is replaced.
      is_limited_ = is_limited_ || (gpu_bytes_ && share.fraction < 1);
      if (is_limited_)
        tools_.framework->limit_gpu_memory(trial,
                                           share.fraction < 1 ? share.allocator_fraction() : 1);
    }
    trial.call(train_);
    run.note_unread(trial.unread());
    if (gpu_) gpu_.load()->end_trial(false);
  }

  std::optional<std::string> clean_up(bool failed) override {
    std::fflush(stdout);
    // A stream that one trial has put in a bad state would swallow the output of the next.
    std::cout.clear();
    std::cerr.clear();
    Gpu* gpu = gpu_;
    if (gpu != nullptr && failed) gpu->end_trial(true);
    auto damage = gpu != nullptr && failed ? gpu->damage() : std::nullopt;
    if (tools_.framework != nullptr && !damage) tools_.framework->end();
    crash::blame_nobody();
    return damage;
  }

  void interrupt() override {
    if (Gpu* gpu = gpu_) gpu->abort();
  }

  std::optional<std::string> background_error() override {
    Gpu* gpu = gpu_;
    return gpu ? gpu->network_error() : std::nullopt;
  }

 private:
  static Gpu* open_gpu(RankContext& context, double timeout_seconds) {
    if (context.placement.self.gpus.empty())
      fail("it asks for a GPU and has none; set trial.gpus_per_rank");
    if (!fs::exists(gpu_module())) fail("it asks for NCCL, and this hpsweep was built without it");
    TrialCommunicator& comm = context.comm();
    return Library(gpu_module(), ExitStatus::failed)
        .find<OpenGpu>("hpsweep_open_gpu")(
            {.ordinal = context.placement.self.gpus.front(),
             .rank = comm.rank(),
             .size = comm.size(),
             .host = &comm,
             .agree = [&comm](const Step& step) { comm.agree(step); },
             .timeout_seconds = timeout_seconds});
  }

  Library library_;
  void (*train_)(Trial&) = nullptr;
  PluginTrial::Tools tools_;
  std::deque<PluginTrial> trials_;
  bool uses_cuda_ = false, on_gpu_ = false, has_several_seats_ = false, is_limited_ = false;
  std::optional<std::uint64_t> gpu_bytes_;  // Under trial.limit_gpu_memory.
  std::map<const Seat*, Gpu*> gpus_;
  std::atomic<Gpu*> gpu_ = nullptr;  // That of the latest run.
};

}  // namespace

std::vector<std::string> shipped_plugins() {
  std::vector<std::string> names;
  for (const fs::path& path : list_directory(module_directory())) {
    const bool is_helper = path.stem() == "keeper" || path.stem() == "file-tracer";
    if (path.extension() == ".so" && !is_helper) names.push_back(path.stem());
  }
  return names;
}

std::optional<EntryProblem> plugin_problem(const std::string& plugin) {
  std::error_code unknown;
  if (fs::is_regular_file(plugin_path(plugin), unknown)) return std::nullopt;
  if (plugin.starts_with('/')) {
    return {
        {"plugin",
         fmt::format("trial.plugin names {}, which is not a file; build it, or correct the path",
                     plugin)}};
  }
  return {{"plugin",
           fmt::format("this build has no plugin {}; {}{}", first_line(plugin, 60),
                       suggestion(plugin, shipped_plugins()),
                       *torch_version == '\0' ? " (the models need a build with LibTorch)" : "")}};
}

std::unique_ptr<Runner> make_plugin_runner(const Config& config) {
  return std::make_unique<PluginRunner>(config, plugin_path(config.trial.entry.plugin));
}

}  // namespace hpsweep
