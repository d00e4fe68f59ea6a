#include "launcher/worker/runners/compile_caches.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

// A cache holds code that the trials run, so nobody else may be able to write there.
bool make_private_directory(const fs::path& path) {
  ::mkdir(path.c_str(), S_IRWXU);
  struct stat found{};
  return ::lstat(path.c_str(), &found) == 0 && S_ISDIR(found.st_mode) &&
         found.st_uid == ::geteuid() && (found.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

Variables compile_cache_variables(const Entry& entry) {
  const auto is_set = [&](const char* name) {
    return environment_variable(name) ||
           std::ranges::count(entry.env, name, &Entry::Pairs::value_type::first) > 0;
  };
  // A container has /tmp, but often not the node's TMPDIR.
  const fs::path temporary =
      entry.wrapper.empty() ? environment_variable("TMPDIR").value_or("/tmp") : "/tmp";
  const fs::path root = fs::absolute(temporary) / fmt::format("hpsweep-cache-{}", ::geteuid());
  if (!make_private_directory(root)) return {};
  Variables variables;
  if (!is_set("TORCHINDUCTOR_CACHE_DIR")) {
    variables["TORCHINDUCTOR_CACHE_DIR"] = root / "inductor";
    // Otherwise torch.compile keeps Triton's kernels in the user's cache.
    if (!is_set("TRITON_CACHE_DIR") && !is_set("TRITON_HOME"))
      variables["TRITON_CACHE_DIR"] = root / "triton";
  }
  if (!is_set("JAX_COMPILATION_CACHE_DIR")) variables["JAX_COMPILATION_CACHE_DIR"] = root / "jax";
  return variables;
}

}  // namespace hpsweep
