#pragma once

#include <array>
#include <string_view>

// How and why a job has left a sweep. The journal stores the words, and `hpsweep status` prints
// them for scripts, so never change one.
namespace hpsweep {

enum class JobEnd {
  done,
  interrupted,
  failed,
  dead  // It was killed or fell silent, so another job has recorded its end.
};

enum class Interruption {
  none,
  deadline,
  signal,
  stop,
  stalled,
  ranks,  // The trials that are left need slots of another size.
  // These two are reasons for which a sweep is done before it has had all its trials.
  budget,
  patience
};

constexpr std::array<std::string_view, 4> stored_words(JobEnd /*any*/) {
  return {"done", "interrupted", "failed", "dead"};
}
constexpr std::array<std::string_view, 8> stored_words(Interruption /*any*/) {
  return {"", "deadline", "signal", "stop", "stalled", "ranks", "budget", "patience"};
}

}  // namespace hpsweep
