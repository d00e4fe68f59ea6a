#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/base/random.hpp"
#include "core/base/text.hpp"

namespace hpsweep {

// Whether the action throws this kind of error, with these words.
template <class Kind = Error>
testing::AssertionResult throws(const std::function<void()>& action, std::string_view words,
                                ExitStatus status = ExitStatus::failed) {
  try {
    action();
    return testing::AssertionFailure() << "nothing was thrown";
  } catch (const Kind& error) {
    const std::string_view message = error.what();
    return testing::AssertionResult(error.status() == status && message.find(words) != message.npos)
           << message;
  }
}

inline std::string random_bytes(std::size_t size) {
  Random random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  return bytes;
}

class Folder : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "hpsweep-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    root = name;
  }
  void TearDown() override { fs::remove_all(root); }

  void write(const fs::path& name, const std::string& bytes) const {
    fs::remove(root / name);  // Truncating makes some file systems flush.
    std::ofstream(root / name, std::ios::binary) << bytes;
  }
  [[nodiscard]] std::string listing() const {
    std::vector<std::string> names;
    for (const auto& entry : fs::recursive_directory_iterator(root))
      names.push_back(entry.path().lexically_relative(root));
    std::ranges::sort(names);
    return join(names);
  }

  fs::path root;
};

}  // namespace hpsweep
