#include "sweep/schedule/scheduler.hpp"

#include <limits>

#include "sweep/algorithm.hpp"
#include "sweep/schedule/asha.hpp"

namespace hpsweep {
namespace {

struct ScheduleAlgorithm {
  std::string name;
  std::vector<std::string> options;
  void (*configure)(Section&, Config&);
};

void configure_fifo(Section& /*section*/, Config& config) {
  config.make_scheduler = [] { return std::make_unique<Scheduler>(); };
}

void configure_asha(Section& section, Config& config) {
  constexpr int unlimited = std::numeric_limits<int>::max();
  const int grace = section.integer("grace", 1, unlimited, 1).value();
  const double reduction = section.number("reduction", 4).value();
  if (reduction <= 1) section.reject_value("reduction", "a number above 1, such as 2 or 4");
  const int epochs = config.epochs.value_or(unlimited);
  config.make_scheduler = [=] { return std::make_unique<Asha>(grace, reduction, epochs); };
}

const std::vector<ScheduleAlgorithm> algorithms{
    {"fifo", {}, configure_fifo},
    {"asha", {"grace", "reduction"}, configure_asha},
};

}  // namespace

void configure_scheduler(Section& section, Config& config) {
  const ScheduleAlgorithm algorithm = choose_algorithm(section, algorithms, "fifo");
  config.scheduler = algorithm.name;
  algorithm.configure(section, config);
}

}  // namespace hpsweep
