#pragma once

#include <filesystem>
#include <functional>

#include "core/base/error.hpp"
#include "hpsweep/state.hpp"
#include "hpsweep/value.hpp"

namespace hpsweep {

// Of a whole file. It is checked before HDF5 parses a byte, since HDF5 can crash on damage.
struct Fingerprint {
  std::uint64_t bytes = 0;
  std::uint32_t crc = 0;

  bool operator==(const Fingerprint&) const = default;
};

class DamagedCheckpoint : public Error {
 public:
  using Error::Error;
};

struct CheckpointLabel {
  std::int64_t trial = 0, epoch = 0;
  Params params;
};

// The file appears whole and synced, or not at all.
Fingerprint write_checkpoint(const std::filesystem::path& path, const CheckpointLabel& label,
                             const std::function<void(StateWriter&)>& save,
                             const std::function<void()>& on_progress);

void read_checkpoint(const std::filesystem::path& path, const Fingerprint& expected,
                     const std::function<void(StateReader&)>& load,
                     const std::function<void()>& on_progress);

}  // namespace hpsweep
