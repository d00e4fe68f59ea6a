#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <vector>

namespace hpsweep {

// Times rank 0's small reads and writes in the sweep's directory, on whichever thread they run.
class DiskTimer {
 public:
  // Lasts for one access: opening a file, reading or writing a little, and closing it.
  class Access {
   public:
    explicit Access(DiskTimer& timer);
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access();

   private:
    DiskTimer& timer_;
    std::multiset<double>::iterator began_;
  };

  // The seconds of the longest access that is under way, or has ended since the last call.
  double take_longest();
  // The median seconds of the next few accesses, once there are enough of them.
  std::optional<double> take_median();

 private:
  std::mutex mutex_;
  std::multiset<double> under_way_;  // When each began.
  std::vector<double> samples_;
  double longest_ = 0;
};

}  // namespace hpsweep
