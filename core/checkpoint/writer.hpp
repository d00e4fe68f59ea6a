#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/checkpoint/array_file_writer.hpp"
#include "core/checkpoint/contents.hpp"
#include "core/checkpoint/copy_buffer.hpp"
#include "core/checkpoint/main_file.hpp"
#include "core/checkpoint/state_source.hpp"

namespace hpsweep {

// The ranks that save a checkpoint together. The calls are collective, and their lists are by rank
// on rank 0, and empty on the others.
class SavingRanks {
 public:
  virtual ~SavingRanks() = default;
  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual std::string node_of(int rank) const = 0;
  virtual std::vector<std::string> gather(std::string text) = 0;
  virtual std::string scatter(std::vector<std::string> texts) = 0;
};

// One rank's side of writing one checkpoint: take(), then write_part(), and on rank 0 commit().
// The checkpoint exists once the main file does. Another thread may make the calls after take().
class CheckpointWriter {
 public:
  // For copies of the arrays. The trial's ranks on one node share `node_bytes` by their needs.
  struct Room {
    CopyBuffer* buffer = nullptr;
    std::uint64_t node_bytes = 0;
  };
  struct Committed {
    Fingerprint print;
    bool needs_same_ranks = false;
  };
  // Returns the fingerprints of these ranks' parts, once they are written.
  using AwaitParts = std::function<std::map<int, Fingerprint>(const std::set<int>& ranks)>;

  CheckpointWriter(fs::path path, CheckpointLabel label, std::function<void()> on_progress);

  // Collective. Each array that this rank has to write is copied if there is room, and is written
  // at once otherwise. Either way, the trial may then change it.
  void take(StateSource& state, SavingRanks& ranks, Room room);
  // Nothing if this rank has no part.
  std::optional<Fingerprint> write_part();
  Committed commit(const AwaitParts& await_parts);

 private:
  struct Copy {
    int index = 0;
    Destination destination = Destination::none;
    const char* data = nullptr;
  };

  std::vector<std::uint64_t> carry_out(const SaveOrder& order, StateSource& state,
                                       StateSource::Pass pass);
  const char* keep(const SaveOrder::Task& task, const ArrayBytes& array);
  void write(int index, Destination destination, const ArrayBytes& array);
  void write_copies(Destination destination);
  ArrayFileWriter& file_for(Destination destination);

  fs::path path_;
  CheckpointLabel label_;
  std::function<void()> on_progress_;
  int rank_ = 0;
  Room room_;
  std::vector<KeyedPiece> pieces_;
  std::vector<Copy> copies_;
  SentPieces to_send_;
  std::optional<ArrayFileWriter> main_, part_;  // Opened when first needed.
  // Only rank 0 has these.
  Contents contents_;
  std::vector<SentPieces> received_;
};

}  // namespace hpsweep
