#include "core/comm/mpi.hpp"

#include <array>

#include "core/base/error.hpp"

namespace hpsweep {

const mpi::Calls*& mpi_calls() {
  static const mpi::Calls* calls = nullptr;
  return calls;
}

std::unique_lock<std::recursive_mutex> lock_mpi() {
  static auto* const mutex = new std::recursive_mutex;  // Still locked when the process exits.
  return std::unique_lock(*mutex);
}

void check_mpi(int code, std::string_view doing) {
  if (code == mpi::success) return;
  std::array<char, mpi::longest_error> text{};
  mpi_calls()->error_string(code, text.data());
  fail("MPI failed while {}: {}", doing, text.data());
}

MpiComm::MpiComm(std::optional<int> color, int key) {
  const auto lock = lock_mpi();
  if (mpi_calls() == nullptr) return;
  check_mpi(mpi_calls()->split(color.value_or(mpi::no_color), key, &comm_),
            "forming a group of ranks");
  if (color) take_ownership();
}

MpiComm::MpiComm(OfNode) {
  const auto lock = lock_mpi();
  if (mpi_calls() == nullptr) return;
  check_mpi(mpi_calls()->split_by_node(&comm_), "grouping the ranks by node");
  take_ownership();
}

void MpiComm::take_ownership() {
  is_owned_ = true;
  mpi_calls()->rank(comm_, &rank_);
  mpi_calls()->size(comm_, &size_);
}

MpiComm::~MpiComm() {
  const auto lock = lock_mpi();
  if (is_owned_ && mpi_calls() != nullptr) mpi_calls()->free(comm_);
}

std::optional<mpi::Handle>& node_window() {
  static std::optional<mpi::Handle> window;
  return window;
}

bool test(mpi::Handle& request) {
  const auto lock = lock_mpi();
  bool done = false;
  check_mpi(mpi_calls()->test(&request, &done), "waiting for another rank");
  return done;
}

}  // namespace hpsweep
