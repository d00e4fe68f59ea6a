#include "core/comm/world.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <list>
#include <set>
#include <utility>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/comm/mpi.hpp"
#include "core/comm/temporary_variable.hpp"

namespace hpsweep {
namespace {

// Open MPI takes a second to probe for networks that one node does not need.
void prefer_shared_memory(const MpiKind& kind) {
  if (environment_variable("OMPI_MCA_pml") || environment_variable("OMPI_MCA_btl")) return;
  ::setenv("OMPI_MCA_pml", "ob1", 1);
  ::setenv("OMPI_MCA_btl", kind.open_mpi[0] >= 5 ? "self,sm" : "self,vader", 1);
}

// Up to 4.1.6 and 5.0.3, Open MPI takes MPI_THREAD_SERIALIZED to mean that UCX serves one thread.
bool needs_many_threads(const MpiKind& kind) {
  const bool is_fixed =
      kind.open_mpi > (kind.open_mpi[0] < 5 ? std::array{4, 1, 6} : std::array{5, 0, 3});
  return kind.is_open_mpi() && !is_fixed && environment_variable("OMPI_MCA_pml") != "ob1";
}

void start_mpi(const MpiKind& kind, const fs::path& module, bool one_node) {
  void* opened = ::dlopen(module.c_str(), RTLD_NOW);
  if (opened == nullptr) fail("{} does not have what hpsweep needs: {}", kind.name, ::dlerror());
  mpi_calls() = static_cast<const mpi::Calls*>(::dlsym(opened, "hpsweep_mpi_calls"));

  if (one_node && kind.is_open_mpi()) prefer_shared_memory(kind);
  // The only MPI window is the node's shared data, and the one-sided component that a site has
  // chosen may not support shared windows.
  ::setenv("OMPI_MCA_osc", "sm", 1);
  // With this on, Cray's MPI aborts a program that is not linked to its GPU library. MPI gets only
  // host memory here.
  const TemporaryVariable no_gpus("MPICH_GPU_SUPPORT_ENABLED", "0");
  bool is_serialized = false;
  check_mpi(mpi_calls()->init(needs_many_threads(kind), &is_serialized), "starting");
  if (!is_serialized) {
    fail("this MPI allows calls from one thread only; use a build with MPI_THREAD_SERIALIZED");
  }
}

}  // namespace

struct World::State {
  struct Transfer {
    Message message;
    mpi::Handle request = 0;
  };
  // A rank's messages to itself bypass MPI, and wake the receiver.
  struct Local {
    std::mutex mutex;
    std::condition_variable arrived;
    std::deque<std::string> queue;
    bool had_turn = false;
  };

  std::optional<Message> receive_local(int rank, int channel) {
    const std::lock_guard lock(local[channel].mutex);
    auto& queue = local[channel].queue;
    if (queue.empty()) return std::nullopt;
    Message message{rank, std::move(queue.front())};
    queue.pop_front();
    return message;
  }

  std::optional<Message> receive_remote(int channel) {
    const auto lock = lock_mpi();
    auto& arriving = incoming[channel];
    bool found = false;
    mpi::Arrival arrival;
    check_mpi(mpi_calls()->improbe(channel, comm.native(), &found, &arrival),
              "looking for messages");
    if (found) {
      Transfer& transfer =
          arriving.emplace_back(Transfer{{arrival.source, std::string(arrival.bytes, '\0')}});
      check_mpi(mpi_calls()->imrecv(transfer.message.bytes.data(), arrival, &transfer.request),
                "receiving a message");
    }
    // A sender that froze halfway through a message holds up only its own later messages.
    std::set<int> held_up;
    for (auto transfer = arriving.begin(); transfer != arriving.end(); ++transfer) {
      if (!held_up.contains(transfer->message.source) && test(transfer->request)) {
        Message message = std::move(transfer->message);
        arriving.erase(transfer);
        return message;
      }
      held_up.insert(transfer->message.source);
    }
    return std::nullopt;
  }

  MpiComm comm{0, 0};
  std::list<Transfer> outgoing;
  std::array<std::list<Transfer>, channels> incoming;
  std::array<Local, channels> local;
};

World::World() : state_(std::make_unique<State>()) {}

World::World(const MpiKind& kind, const fs::path& module, bool one_node) {
  start_mpi(kind, module, one_node);
  state_ = std::make_unique<State>();
  rank_ = state_->comm.rank();
  size_ = state_->comm.size();
}

World::~World() = default;

void World::send(int destination, int channel, std::string bytes) {
  if (destination == rank_) {
    State::Local& local = state_->local[channel];
    const std::lock_guard lock(local.mutex);
    local.queue.push_back(std::move(bytes));
    local.arrived.notify_one();
    return;
  }
  const auto lock = lock_mpi();
  auto& transfer = state_->outgoing.emplace_back(State::Transfer{{rank_, std::move(bytes)}});
  const std::string& held = transfer.message.bytes;
  check_mpi(mpi_calls()->isend(held.data(), static_cast<int>(held.size()), destination, channel,
                               state_->comm.native(), &transfer.request),
            "sending a message");
  if (test(transfer.request)) state_->outgoing.pop_back();
}

std::optional<World::Message> World::receive(int channel) {
  // This rank and the others take turns to be first, so that neither can starve the other.
  const bool local_first = state_->local[channel].had_turn ^= true;
  auto message = local_first ? state_->receive_local(rank_, channel) : std::nullopt;
  if (!message && size_ > 1) message = state_->receive_remote(channel);
  if (!message && !local_first) message = state_->receive_local(rank_, channel);
  return message;
}

void World::wait_for_message(int channel, double seconds) {
  if (seconds <= 0) {
    yield_cpu();
    return;
  }
  State::Local& local = state_->local[channel];
  std::unique_lock lock(local.mutex);
  local.arrived.wait_for(lock, std::chrono::duration<double>(seconds),
                         [&] { return !local.queue.empty(); });
}

bool World::sending() {
  const auto lock = lock_mpi();
  state_->outgoing.remove_if([](auto& transfer) { return test(transfer.request); });
  return !state_->outgoing.empty();
}

int World::value_of_rank_0(int value) {
  const auto lock = lock_mpi();
  if (const auto* calls = mpi_calls()) calls->bcast(&value, sizeof value, calls->world());
  return value;
}

void World::finalize() {
  lock_mpi().release();
  const auto* calls = std::exchange(mpi_calls(), nullptr);
  if (calls == nullptr) return;
  if (const auto window = node_window()) calls->free_window(*window);
  calls->finalize();
}

void World::abort(int status) {
  lock_mpi().release();
  if (const auto* calls = mpi_calls()) calls->abort(status);
  ::_exit(status);
}

}  // namespace hpsweep
