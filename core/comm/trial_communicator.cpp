#include "core/comm/trial_communicator.hpp"

#include <array>
#include <deque>
#include <limits>
#include <utility>

#include <atomic>
#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "core/comm/mpi.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t chunk_bytes = 1 << 30;  // MPI counts are ints.
constexpr std::size_t description_bytes = 128;

// Data moves only while the ranks poll, so they spin for about as long as a slow network needs.
double spin_seconds_for(std::size_t bytes) { return 1e-3 + static_cast<double>(bytes) / 100e6; }

mpi::Type reducible_type(DType dtype) {
  switch (dtype) {
    case DType::uint8: return mpi::Type::uint8;
    case DType::int8: return mpi::Type::int8;
    case DType::int16: return mpi::Type::int16;
    case DType::int32: return mpi::Type::int32;
    case DType::int64: return mpi::Type::int64;
    case DType::float32: return mpi::Type::float32;
    case DType::float64: return mpi::Type::float64;
    default: fail("MPI cannot reduce {}; convert it to int32 or float32 first", name_of(dtype));
  }
}

int mpi_count(std::size_t bytes) {
  if (std::cmp_greater(bytes, std::numeric_limits<int>::max()))
    fail("the ranks' lists of their arrays take more than 2 GB; save fewer and larger arrays");
  return static_cast<int>(bytes);
}

// Where each rank's bytes begin, and last where they all end.
std::vector<int> offsets_for(const std::vector<int>& sizes) {
  std::vector<int> offsets{0};
  for (const int size : sizes) offsets.push_back(mpi_count(std::size_t{0} + offsets.back() + size));
  return offsets;
}

}  // namespace

struct TrialCommunicator::State {
  struct Pending {
    mpi::Handle request = 0;
    std::size_t bytes = 0;
    std::shared_ptr<void> owner;
  };

  State(std::optional<int> slot, int key) : comm(slot, key) {}

  // MPI may still write to the buffer of a request that is given up, so only a wait whose buffer
  // stays `can_be_closed`. A rank that hangs holds the others in no other wait.
  void wait(mpi::Handle& request, Backoff backoff, bool can_be_closed = false) {
    set_waiting(true);
    while (!test(request)) {
      if (deadline && steady_seconds() > *deadline) {
        comm.abandon();
        fail("no answer from the slot's other ranks");
      }
      if (can_be_closed && is_closed) {
        comm.abandon();
        throw TrialOver();
      }
      backoff.pause();
    }
    set_waiting(false);
  }

  void finish_pending() {
    for (; !pending.empty(); pending.pop_front()) {
      wait(pending.front().request, Backoff(spin_seconds_for(pending.front().bytes)));
    }
  }

  void set_waiting(bool waiting) {
    const std::lock_guard lock(position_mutex);
    position.waiting = waiting;
  }

  // Each word goes out beside its complement. A bit set in both results shows that ranks differ.
  std::optional<std::uint64_t> compare(const Step& step, std::uint64_t flags) {
    {
      const std::lock_guard lock(position_mutex);
      position.latest = step;
      ++position.steps;
      if (step.kind == Step::Kind::all_reduce || step.kind == Step::Kind::broadcast)
        ++position.collectives;
    }
    if (size == 1) return flags;
    if (is_closed) throw TrialOver();
    const std::uint64_t code = static_cast<std::uint64_t>(step.variant) << 24 |
                               static_cast<unsigned>(step.dtype) << 16 |
                               static_cast<unsigned>(step.kind) << 8 | (step.on_gpu ? 1U : 0U);
    words = {code, ~code, step.count, ~step.count, flags};
    mpi::Handle request = 0;
    {
      const auto lock = lock_mpi();
      check_mpi(mpi_calls()->iallreduce(words.data(), words.size(), mpi::Type::uint64,
                                        mpi::Op::bitwise_or, comm.native(), &request),
                "keeping a trial's ranks in step");
    }
    wait(request, Backoff(), true);
    if (((words[0] & words[1]) | (words[2] & words[3])) == 0) return words[4];
    if (!mismatched_step) mismatched_step = step.description(position.collectives);
    return std::nullopt;
  }

  template <class Post>
  void post_in_chunks(const Buffer& buffer, const std::shared_ptr<void>& owner, Post post) {
    const std::size_t bytes = size == 1 ? 0 : buffer.count * size_of(buffer.dtype);
    for (std::size_t done = 0; done < bytes; done += chunk_bytes) {
      Pending& chunk = pending.emplace_back(
          Pending{.bytes = std::min(chunk_bytes, bytes - done), .owner = owner});
      const auto lock = lock_mpi();
      check_mpi(post(static_cast<char*>(buffer.data) + done, static_cast<int>(chunk.bytes),
                     &chunk.request),
                "starting a collective");
    }
  }

  template <class Post>
  void complete(Post post) {
    mpi::Handle request = 0;
    {
      const auto lock = lock_mpi();
      check_mpi(post(&request), "exchanging lists between a trial's ranks");
    }
    wait(request, Backoff());
  }

  // Returns the ranks' sizes on rank 0.
  std::vector<int> gather_sizes(int own) {
    std::vector<int> sizes(rank == 0 ? size : 0);
    complete([&](mpi::Handle* request) {
      return mpi_calls()->igather(&own, sizeof own, sizes.data(), comm.native(), request);
    });
    return sizes;
  }

  std::vector<std::string> gather_mismatched_steps() {
    std::string mine = *mismatched_step, all(rank == 0 ? size * description_bytes : 0, '\0');
    mine.resize(description_bytes - 1);
    complete([&](mpi::Handle* request) {
      return mpi_calls()->igather(mine.c_str(), description_bytes, all.data(), comm.native(),
                                  request);
    });
    std::vector<std::string> steps;
    for (std::size_t at = 0; at < all.size(); at += description_bytes) steps.emplace_back(&all[at]);
    return steps;
  }

  MpiComm comm;
  int rank = comm.rank(), size = comm.size();
  std::function<void()> on_step;
  std::optional<double> deadline;
  std::atomic<bool> is_closed = false;
  std::array<std::uint64_t, 5> words{};
  std::deque<Pending> pending;
  std::optional<std::string> mismatched_step;
  mutable std::mutex position_mutex;
  StepPosition position;
};

TrialCommunicator::TrialCommunicator(std::optional<int> slot, int rank)
    : state_(std::make_unique<State>(slot, rank)) {}

TrialCommunicator::~TrialCommunicator() = default;

int TrialCommunicator::rank() const { return state_->rank; }

int TrialCommunicator::size() const { return state_->size; }

void TrialCommunicator::begin_trial(std::function<void()> on_step) {
  state_->on_step = std::move(on_step);
  state_->mismatched_step.reset();
  const std::lock_guard lock(state_->position_mutex);
  state_->position = {};
}

std::uint64_t TrialCommunicator::agree(const Step& step, std::uint64_t flags) {
  if (out_of_step()) throw TrialOver();
  if (state_->on_step) state_->on_step();
  const auto all_flags = state_->compare(step, flags);
  if (!all_flags) throw TrialOver();
  return *all_flags;
}

// A rank throws only before an agree(), so none leaves the others in a real collective.
std::vector<std::string> TrialCommunicator::gather(const Step& step, std::string text) {
  const int own_size = mpi_count(text.size());
  agree(step);
  if (size() == 1) return {std::move(text)};
  const std::vector<int> sizes = state_->gather_sizes(own_size), offsets = offsets_for(sizes);
  std::string all(offsets.back(), '\0');
  agree(step);
  state_->complete([&](mpi::Handle* request) {
    return mpi_calls()->igatherv(text.data(), own_size, all.data(), sizes.data(), offsets.data(),
                                 state_->comm.native(), request);
  });
  std::vector<std::string> texts(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) texts[i] = all.substr(offsets[i], sizes[i]);
  return texts;
}

std::string TrialCommunicator::scatter(const Step& step, std::vector<std::string> texts) {
  std::vector<int> sizes;
  std::string all;
  for (std::string& text : texts) {
    sizes.push_back(mpi_count(text.size()));
    all += std::exchange(text, {});
  }
  const std::vector<int> offsets = offsets_for(sizes);
  agree(step);
  if (size() == 1) return all;
  int own_size = 0;
  state_->complete([&](mpi::Handle* request) {
    return mpi_calls()->iscatter(sizes.data(), &own_size, sizeof own_size, state_->comm.native(),
                                 request);
  });
  std::string own(own_size, '\0');
  state_->complete([&](mpi::Handle* request) {
    return mpi_calls()->iscatterv(all.data(), sizes.data(), offsets.data(), own.data(), own_size,
                                  state_->comm.native(), request);
  });
  return own;
}

TrialCommunicator::TrialEnd TrialCommunicator::end_trial(bool knows_why) try {
  state_->on_step = nullptr;
  state_->finish_pending();
  // After a mismatch every rank comes straight here, so this takes two rounds at most.
  std::optional<std::uint64_t> flags;
  while (!flags) flags = state_->compare({Step::Kind::trial_end}, knows_why ? 1 : 0);
  if (*flags != 0 || !out_of_step()) return {.explained = *flags != 0};
  return {.steps = state_->gather_mismatched_steps()};
} catch (const TrialOver&) {
  return {.explained = true};  // Whoever closed the communicator knows why.
}

void TrialCommunicator::close() { state_->is_closed = true; }

bool TrialCommunicator::is_closed() const { return state_->is_closed; }

bool TrialCommunicator::out_of_step() const { return state_->mismatched_step.has_value(); }

void TrialCommunicator::set_deadline(std::optional<double> deadline) {
  state_->deadline = deadline;
}

StepPosition TrialCommunicator::position() const {
  const std::lock_guard lock(state_->position_mutex);
  return state_->position;
}

void TrialCommunicator::broadcast(const Buffer& buffer, int root) {
  if (root < 0 || root >= size()) fail("a broadcast names rank {} of a trial of {}", root, size());
  agree({Step::Kind::broadcast, buffer.count, buffer.dtype, root});
  state_->post_in_chunks(buffer, nullptr, [&](char* data, int bytes, mpi::Handle* request) {
    return mpi_calls()->ibcast(data, bytes, root, state_->comm.native(), request);
  });
  state_->finish_pending();
}

void TrialCommunicator::start_all_reduce(const Buffer& buffer, Reduction reduction,
                                         std::shared_ptr<void> owner) {
  const mpi::Type type = reducible_type(buffer.dtype);
  const mpi::Op op = reduction == Reduction::sum   ? mpi::Op::sum
                     : reduction == Reduction::min ? mpi::Op::min
                                                   : mpi::Op::max;
  agree({Step::Kind::all_reduce, buffer.count, buffer.dtype, static_cast<int>(reduction)});
  state_->post_in_chunks(buffer, owner, [&](char* data, int bytes, mpi::Handle* request) {
    const int count = bytes / static_cast<int>(size_of(buffer.dtype));
    return mpi_calls()->iallreduce(data, count, type, op, state_->comm.native(), request);
  });
}

void TrialCommunicator::finish(void* /*stream*/) { state_->finish_pending(); }

}  // namespace hpsweep
