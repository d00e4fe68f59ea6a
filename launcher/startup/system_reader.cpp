#include "launcher/startup/system_reader.hpp"

#include <pwd.h>

#include <array>
#include <cerrno>
#include <fstream>

#include "core/base/files.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

class SystemReader final : public Reader {
 public:
  [[nodiscard]] std::optional<std::string> variable(const std::string& name) const override {
    return environment_variable(name.c_str());
  }

  [[nodiscard]] std::optional<std::string> home_of(const std::string& user) const override {
    const passwd* entry = ::getpwnam(user.c_str());
    return entry ? std::optional<std::string>(entry->pw_dir) : std::nullopt;
  }

  [[nodiscard]] bool is_file(const fs::path& path) const override {
    std::error_code missing;
    return fs::is_regular_file(path, missing);
  }

  [[nodiscard]] bool exists(const fs::path& path) const override {
    std::error_code missing;
    return fs::exists(path, missing);
  }

  [[nodiscard]] bool is_same(const fs::path& one, const fs::path& other) const override {
    std::error_code missing;
    return one == other || fs::equivalent(one, other, missing);
  }

  [[nodiscard]] std::error_code read(const fs::path& file, const TakePiece& take) const override {
    std::ifstream stream(file, std::ios::binary);
    std::array<char, 65536> piece{};
    while (stream.read(piece.data(), piece.size()).gcount() > 0) {
      if (!take({piece.data(), static_cast<std::size_t>(stream.gcount())})) return {};
    }
    return stream.eof() ? std::error_code() : std::error_code(errno, std::generic_category());
  }
};

}  // namespace

const Reader& system_reader() {
  static const SystemReader reader;
  return reader;
}

}  // namespace hpsweep
