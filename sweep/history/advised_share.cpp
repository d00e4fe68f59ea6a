#include "sweep/history/advised_share.hpp"

#include <fmt/format.h>

#include <string_view>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

constexpr std::string_view before_share = "set trial.gpus_per_rank = ";

}  // namespace

std::string advise_share(double gpus_per_rank) {
  return fmt::format("{}{:g}", before_share, gpus_per_rank);
}

std::optional<double> advised_share(const Found& finding) {
  const std::string_view remedy = finding.remedy;
  if (!remedy.starts_with(before_share)) return std::nullopt;
  return parse_number<double>(split(remedy.substr(before_share.size()), ' ').front());
}

}  // namespace hpsweep
