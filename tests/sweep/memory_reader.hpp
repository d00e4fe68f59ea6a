#pragma once

#include <map>
#include <string>

#include "sweep/config/reader.hpp"

namespace hpsweep {

// The files and variables that a test gives its config.
struct MemoryReader final : Reader {
  std::map<std::string, std::string> variables;
  std::map<std::filesystem::path, std::string> files;

  [[nodiscard]] std::optional<std::string> variable(const std::string& name) const override {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  }
  [[nodiscard]] bool is_file(const std::filesystem::path& path) const override {
    return files.contains(path);
  }
  [[nodiscard]] std::error_code read(const std::filesystem::path& file,
                                     const TakePiece& take) const override {
    if (!is_file(file)) return Reader::read(file, take);
    const std::string_view bytes = files.at(file);
    if (take(bytes.substr(0, bytes.size() / 2))) take(bytes.substr(bytes.size() / 2));
    return {};
  }
};

}  // namespace hpsweep
