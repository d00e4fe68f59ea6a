#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

// Each target defines fuzz(), and is one program with this header.
namespace hpsweep {

void fuzz(std::string_view input);

inline void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "it is not true that %s\n", claim);
  std::abort();
}

}  // namespace hpsweep

// NOLINTNEXTLINE(misc-definitions-in-headers): libFuzzer's entry point.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  hpsweep::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
