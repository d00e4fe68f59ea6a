#pragma once

#include "core/comm/world.hpp"
#include "launcher/system/background.hpp"
#include "sweep/policy/search_queue.hpp"

namespace hpsweep {

// Runs the searcher on a thread of its own, so that a slow one delays no verdict. Its answers reach
// the coordinator as messages: Suggested, or once SearchFailed.
class SearchService {
 public:
  SearchService(const Config& config, World& world);
  SearchService(const SearchService&) = delete;
  SearchService& operator=(const SearchService&) = delete;
  ~SearchService();

  void post(SearchRequest request);
  // That of its latest answer.
  [[nodiscard]] std::shared_ptr<const Outlook> outlook() const;

 private:
  struct State;
  std::shared_ptr<State> state_;  // A searcher that is still thinking outlives the service.
  BackgroundQueue queue_;
};

}  // namespace hpsweep
