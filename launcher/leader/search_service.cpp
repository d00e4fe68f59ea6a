#include "launcher/leader/search_service.hpp"

#include <atomic>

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
      if (request.count == 0) return;
      suggested.seconds = (steady_seconds() - began) / request.count;
      if (!dismissed) send_to_coordinator(world, std::move(suggested));
    } catch (const std::exception& error) {
      failed = true;
      if (!dismissed) send_to_coordinator(world, SearchFailed{error.what()});
    }
  }

  Config config;
  World& world;
  std::unique_ptr<Searcher> searcher;
  bool failed = false;
  std::atomic<bool> dismissed = false;  // The job may lead again, with another service.
};

SearchService::SearchService(const Config& config, World& world)
    : state_(new State{config, world}) {}

SearchService::~SearchService() { state_->dismissed = true; }

void SearchService::post(SearchRequest request) {
  queue_.post([state = state_, request = std::move(request)] { state->answer(request); });
}

}  // namespace hpsweep
