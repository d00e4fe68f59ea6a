#include "core/comm/world.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <list>
#include <set>
#include <sstream>
#include <tuple>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/comm/mpi.hpp"

namespace hpsweep {
namespace {

// Open MPI takes a second to probe for networks that one node does not need.
void prefer_shared_memory() {
#ifdef OMPI_MAJOR_VERSION
  if (environment_variable("OMPI_MCA_pml") || environment_variable("OMPI_MCA_btl")) return;
  ::setenv("OMPI_MCA_pml", "ob1", 1);
  ::setenv("OMPI_MCA_btl", OMPI_MAJOR_VERSION >= 5 ? "self,sm" : "self,vader", 1);
#endif
}

// Up to 4.1.6 and 5.0.3, Open MPI takes MPI_THREAD_SERIALIZED to mean that UCX serves one thread.
int thread_level() {
  int major = 0, minor = 0, patch = 0;
  char dot = 0;
  const std::string version = World::library_version();  // "Open MPI v4.1.6"
  std::istringstream(version.substr(version.rfind('v') + 1)) >> major >> dot >> minor >> dot >>
      patch;
  const bool is_fixed =
      std::tuple(major, minor, patch) > (major < 5 ? std::tuple(4, 1, 6) : std::tuple(5, 0, 3));
  const bool may_use_ucx = environment_variable("OMPI_MCA_pml") != "ob1";
  return World::is_open_mpi() && !is_fixed && may_use_ucx ? MPI_THREAD_MULTIPLE
                                                          : MPI_THREAD_SERIALIZED;
}

}  // namespace

struct World::State {
  struct Transfer {
    Message message;
    MPI_Request request = MPI_REQUEST_NULL;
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
    int found = 0;
    MPI_Message handle = MPI_MESSAGE_NULL;
    MPI_Status status;
    check_mpi(MPI_Improbe(MPI_ANY_SOURCE, channel, comm.native(), &found, &handle, &status),
              "looking for messages");
    if (found != 0) {
      int bytes = 0;
      MPI_Get_count(&status, MPI_BYTE, &bytes);
      Transfer& transfer =
          arriving.emplace_back(Transfer{{status.MPI_SOURCE, std::string(bytes, '\0')}});
      check_mpi(
          MPI_Imrecv(transfer.message.bytes.data(), bytes, MPI_BYTE, &handle, &transfer.request),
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

World::World(bool one_node) {
  if (one_node) prefer_shared_memory();
  // The only MPI window is the node's shared data, and the one-sided component that a site has
  // chosen may not support shared windows.
  ::setenv("OMPI_MCA_osc", "sm", 1);
  // With this on, Cray's MPI aborts a program that is not linked to its GPU library. MPI gets only
  // host memory here. The trials get the site's value.
  constexpr const char* cray_gpu_support = "MPICH_GPU_SUPPORT_ENABLED";
  const auto sites_choice = environment_variable(cray_gpu_support);
  if (sites_choice) ::setenv(cray_gpu_support, "0", 1);
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, thread_level(), &provided), "starting");
  if (sites_choice) ::setenv(cray_gpu_support, sites_choice->c_str(), 1);
  if (provided < MPI_THREAD_SERIALIZED) {
    fail("this MPI allows calls from one thread only; use a build with MPI_THREAD_SERIALIZED");
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  state_ = std::make_unique<State>();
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
  check_mpi(MPI_Isend(held.data(), static_cast<int>(held.size()), MPI_BYTE, destination, channel,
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
  MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return value;
}

void World::finalize() {
  lock_mpi().release();
  if (node_window() != MPI_WIN_NULL) MPI_Win_free(&node_window());
  MPI_Finalize();
}

void World::abort(int status) {
  lock_mpi().release();
  MPI_Abort(MPI_COMM_WORLD, status);
  ::_exit(status);
}

std::string World::library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  std::ranges::replace(text, '\t', ' ');  // MPICH's is a table.
  std::string line = first_line(split(text.data(), ',').front(), 80);
  line.erase(
      std::unique(line.begin(), line.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
      line.end());
  return line;
}

bool World::is_open_mpi() {
#ifdef OMPI_MAJOR_VERSION
  return true;
#else
  return false;
#endif
}

}  // namespace hpsweep
