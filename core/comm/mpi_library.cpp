#include "core/comm/mpi_library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <sstream>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/comm/temporary_variable.hpp"

namespace hpsweep {
namespace {

// The PMPI names are the library's own, even where a profiler wraps the MPI ones.
template <class T = void>
T* symbol(const char* name) {
  return reinterpret_cast<T*>(::dlsym(RTLD_DEFAULT, name));
}

std::string name_of_library() {
  std::array<char, 1 << 14> text{};  // The longest MPI_MAX_LIBRARY_VERSION_STRING is 8192.
  int length = 0;
  symbol<int(char*, int*)>("PMPI_Get_library_version")(text.data(), &length);
  std::ranges::replace(text, '\t', ' ');  // MPICH's is a table.
  std::string line = first_line(split(text.data(), ',').front(), 80);
  line.erase(
      std::unique(line.begin(), line.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
      line.end());
  return line;
}

std::string abi_of_library() {
  // MPICH 5 has this function in both of its libraries, and answers -1 for its own ABI.
  int major = 0, minor = 0;
  if (auto* version = symbol<int(int*, int*)>("PMPI_Abi_get_version")) version(&major, &minor);
  if (major > 0) return "standard";
  return symbol("ompi_mpi_comm_world") != nullptr ? "openmpi" : "mpich";
}

}  // namespace

std::optional<MpiLibrary> MpiLibrary::already_loaded() {
  Dl_info place{};
  const void* function = symbol("PMPI_Get_library_version");
  if (function == nullptr || ::dladdr(function, &place) == 0) return std::nullopt;
  MpiLibrary library{fs::path(place.dli_fname).lexically_normal(),
                     {.abi = abi_of_library(), .name = name_of_library()}};
  MpiKind& kind = library.kind;
  if (constexpr std::string_view start = "Open MPI v"; kind.name.starts_with(start)) {
    auto& [major, minor, patch] = kind.open_mpi;
    char dot = 0;
    std::istringstream(kind.name.substr(start.size())) >> major >> dot >> minor >> dot >> patch;
  }
  kind.has_pmix = kind.is_open_mpi() || symbol("PMIx_Init") != nullptr;
  kind.has_pmi2 = !kind.is_open_mpi() || symbol("PMI2_Init") != nullptr ||
                  fs::exists(library.file.parent_path() / "openmpi/mca_pmix_s2.so");
  return library;
}

std::optional<MpiLibrary> MpiLibrary::open(const std::string& name, bool one_node) {
  const bool has_folder = name.find('/') != name.npos;
  if (std::error_code unknown; has_folder && !fs::exists(name, unknown)) return std::nullopt;
  // As it is loaded, UCX may take 0.4 s to patch the memory functions for a network's sake.
  std::optional<TemporaryVariable> no_patches;
  if (one_node && !environment_variable("UCX_MEM_EVENTS"))
    no_patches.emplace("UCX_MEM_EVENTS", "no");
  if (::dlopen(name.c_str(), RTLD_LAZY | RTLD_GLOBAL) == nullptr) {
    const std::string problem = ::dlerror();
    if (!has_folder && problem.starts_with(name + ": cannot open")) return std::nullopt;
    fail("cannot load {}: {}", name, problem);
  }
  auto library = already_loaded();
  if (!library) fail("{} is not an MPI library", name);
  return library;
}

}  // namespace hpsweep
