#include "core/data/idx.hpp"

#include <sys/mman.h>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "tests/fuzz/target.hpp"

void hpsweep::fuzz(std::string_view input) {
  const File memory(memfd_create("idx", 0), "memory");
  memory.write(input);
  try {
    IdxFile file(fmt::format("/proc/self/fd/{}", memory.descriptor()));
    require(file.bytes() <= 1032 * input.size(), "a header claims no more than a file can hold");
    std::vector<std::byte> values(file.bytes());
    file.read(values);
    const std::string_view read(reinterpret_cast<const char*>(values.data()), values.size());
    require(input.starts_with("\x1f\x8b") || input.substr(4 + 4 * file.shape().size()) == read,
            "a plain file's values are all that follows its header");
  } catch (const Error& error) {
    require(error.status() == ExitStatus::bad_input, "bad data exits 2");
  }
}
