#include "launcher/leader/search_service.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "core/base/duration.hpp"
#include "launcher/leader/search_program.hpp"
#include "launcher/system/channels.hpp"

namespace hpsweep {

struct SearchService::State {
  void answer(const SearchRequest& request) {
    if (failed) return;
    try {
      if (!searcher) {
        searcher = config.make_searcher();
        searcher->attach([&](const SearchProgram& program) {
          return start_search_program(program, config.directory);
        });
      }
      const double began = steady_seconds();
      Suggested suggested = serve(*searcher, request);
      if (!request.awaits_answer()) return;
      suggested.seconds = (steady_seconds() - began) / std::max(request.count, 1);
      publish(suggested.outlook);
      if (!dismissed) send_to_coordinator(world, std::move(suggested));
    } catch (const std::exception& error) {
      failed = true;
      if (!dismissed) send_to_coordinator(world, SearchFailed{error.what()});
    }
  }

  void publish(std::shared_ptr<const Outlook> latest) {
    const std::scoped_lock lock(mutex);
    outlook.swap(latest);
  }

  Config config;
  World& world;
  std::unique_ptr<Searcher> searcher;
  bool failed = false;
  std::atomic<bool> dismissed = false;  // The job may lead again, with another service.
  std::mutex mutex;
  std::shared_ptr<const Outlook> outlook;
};

SearchService::SearchService(const Config& config, World& world)
    : state_(new State{config, world}) {}

SearchService::~SearchService() { state_->dismissed = true; }

std::shared_ptr<const Outlook> SearchService::outlook() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->outlook;
}

void SearchService::post(SearchRequest request) {
  queue_.post([state = state_, request = std::move(request)] { state->answer(request); });
}

}  // namespace hpsweep
