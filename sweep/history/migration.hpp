#pragma once

#include <map>
#include <string_view>

#include "sweep/history/records.hpp"

namespace hpsweep {

// Reads the records of earlier formats as the present format would have written them, so that no
// other code knows of those formats. It takes a journal's records in their order.
class Migration {
 public:
  // Throws Error on a line that is no record.
  Record read(std::string_view body, int format);

 private:
  void complete(Launched& launch);
  void complete(Joined& job);
  void complete(Started& run) const;

  int trial_ranks_ = 1;               // In the latest launch's config.
  std::map<int, int> ranks_by_slot_;  // For the slots from this number up to the next entry's.
};

}  // namespace hpsweep
