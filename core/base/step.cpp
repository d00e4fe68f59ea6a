#include "core/base/step.hpp"

#include <fmt/format.h>

namespace hpsweep {

std::string Step::name(std::uint64_t number) const {
  switch (kind) {
    case Kind::all_reduce: return fmt::format("all-reduce {}", number);
    case Kind::broadcast: return fmt::format("broadcast {}", number);
    case Kind::epoch_end: return fmt::format("the end of epoch {}", count);
    case Kind::loop_break: return fmt::format("a break from the loop in epoch {}", count);
    case Kind::checkpoint: return fmt::format("the checkpoint of epoch {}", count);
    case Kind::trial_end: return "the end of the trial";
    case Kind::none: break;
  }
  return "the start of the trial";
}

std::string Step::description(std::uint64_t number) const {
  if (kind != Kind::all_reduce && kind != Kind::broadcast) return name(number);
  const std::string data =
      fmt::format("{} {}{}", count, name_of(dtype), on_gpu ? " on the GPU" : "");
  if (kind == Kind::broadcast)
    return fmt::format("{} ({} from its rank {})", name(number), data, variant);
  return fmt::format("{} ({} of {})", name(number),
                     variant == 0   ? "sum"
                     : variant == 1 ? "min"
                                    : "max",
                     data);
}

}  // namespace hpsweep
