#include "launcher/worker/runners/seeded_generators.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/base/shape.hpp"

namespace hpsweep {
namespace {

std::string generators_key(int rank) { return fmt::format("random/generators/{}", rank); }

}  // namespace

// An all-gather, made of an all-reduce in which each rank fills its own part with a size and bytes.
void SeededGenerators::share(const std::string& states, int epoch) {
  if (comm_.size() == 1) return;
  std::uint64_t size = states.size();
  // The OR of the sizes is no less than any of them.
  const auto most = comm_.agree({Step::Kind::epoch_end, static_cast<std::uint64_t>(epoch)}, size);
  states_.clear();
  if (most == 0) return;
  const std::size_t part_bytes = sizeof size + most;
  std::string parts(part_bytes * comm_.size(), '\0');
  char* own = parts.data() + part_bytes * comm_.rank();
  std::memcpy(own, &size, sizeof size);
  states.copy(own + sizeof size, size);
  comm_.all_reduce(Buffer{parts.data(), parts.size(), DType::uint8}, Reduction::sum);
  for (std::size_t at = 0; at < parts.size(); at += part_bytes) {
    std::memcpy(&size, &parts[at], sizeof size);
    states_.push_back(parts.substr(at + sizeof size, size));
  }
}

void SeededGenerators::save(StateWriter& writer, std::string own_states) {
  states_.resize(comm_.size());
  states_[0] = std::move(own_states);
  if (std::ranges::all_of(states_, &std::string::empty)) return;
  for (int rank = 0; const std::string& states : states_)
    writer.write(generators_key(rank++), {DType::uint8, {std::ssize(states)}}, states.data());
}

std::string SeededGenerators::load(StateReader& reader) const {
  // A rank that the saving run did not have takes rank 0's.
  const int rank = reader.find(generators_key(comm_.rank())) ? comm_.rank() : 0;
  const auto type = reader.find(generators_key(rank));
  std::string states(type ? byte_count(*type) : 0, '\0');
  if (!states.empty()) reader.read(generators_key(rank), *type, states.data());
  return states;
}

}  // namespace hpsweep
