#include "launcher/system/installation.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "core/base/text.hpp"

namespace hpsweep {

void use_own_python_environment() {
  const fs::path prefix = install_prefix();
  const auto has = [&](const char* name) {
    std::error_code unknown;
    return fs::exists(prefix / name, unknown);
  };
  const bool is_environment = has("bin/python3") && (has("pyvenv.cfg") || has("conda-meta"));
  // The environment that pipx or uv makes for a tool has none of the user's packages.
  if (!is_environment || has("pipx_metadata.json") || has("uv-receipt.toml")) return;
  const std::string path = environment_variable("PATH").value_or("/usr/bin:/bin");
  for (const std::string_view folder : split(path, ':')) {
    std::error_code unknown;
    if (fs::equivalent(folder, prefix / "bin", unknown)) return;
  }
  ::setenv("PATH", fmt::format("{}:{}", (prefix / "bin").string(), path).c_str(), 1);
}

}  // namespace hpsweep
