#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

namespace hpsweep {

// The files and variables that a config names. The launcher passes in a reader that asks the
// system. This class itself finds nothing, which suits a stored config, since that stands alone.
class Reader {
 public:
  // Returns whether it wants the next piece too.
  using TakePiece = std::function<bool(std::string_view piece)>;

  virtual ~Reader() = default;

  // Nothing if it is unset or empty.
  [[nodiscard]] virtual std::optional<std::string> variable(const std::string& /*name*/) const {
    return std::nullopt;
  }
  [[nodiscard]] virtual std::optional<std::string> home_of(const std::string& /*user*/) const {
    return std::nullopt;
  }
  [[nodiscard]] virtual bool is_file(const std::filesystem::path& /*path*/) const { return false; }
  [[nodiscard]] virtual bool exists(const std::filesystem::path& /*path*/) const { return false; }
  // A reader that knows the disk also sees through links.
  [[nodiscard]] virtual bool is_same(const std::filesystem::path& one,
                                     const std::filesystem::path& other) const {
    return one == other;
  }
  // In pieces, since a journal may be large.
  [[nodiscard]] virtual std::error_code read(const std::filesystem::path& /*file*/,
                                             const TakePiece& /*take*/) const {
    return std::make_error_code(std::errc::no_such_file_or_directory);
  }
};

inline const Reader empty_reader;

}  // namespace hpsweep
