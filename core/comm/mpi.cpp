#include "core/comm/mpi.hpp"

#include <array>

#include "core/base/error.hpp"

namespace hpsweep {

std::unique_lock<std::recursive_mutex> lock_mpi() {
  static auto* const mutex = new std::recursive_mutex;  // Still locked when the process exits.
  return std::unique_lock(*mutex);
}

void check_mpi(int code, std::string_view doing) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  fail("MPI failed while {}: {}", doing, text.data());
}

MpiComm::MpiComm(int color, int key) {
  const auto lock = lock_mpi();
  check_mpi(MPI_Comm_split(MPI_COMM_WORLD, color, key, &comm_), "forming a group of ranks");
}

MpiComm::MpiComm(OfNode) {
  const auto lock = lock_mpi();
  check_mpi(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm_),
            "grouping the ranks by node");
}

MpiComm::~MpiComm() {
  const auto lock = lock_mpi();
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (comm_ != MPI_COMM_NULL && finalized == 0) MPI_Comm_free(&comm_);
}

MPI_Win& node_window() {
  static MPI_Win window = MPI_WIN_NULL;
  return window;
}

bool test(MPI_Request& request) {
  const auto lock = lock_mpi();
  int done = 0;
  check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "waiting for another rank");
  return done != 0;
}

}  // namespace hpsweep
