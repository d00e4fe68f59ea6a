#pragma once

#include "core/base/error.hpp"
#include "sweep/config/config.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {

using Overrides = std::vector<std::string>;

// Four lines, after which a test's own text goes on inside [sweep].
inline const std::string preamble =
    "trial.plugin = 'synthetic'\n[sweep]\nmetric = 'loss'\nmode = 'min'\n";

inline Document document_of(const std::string& text, const Overrides& overrides = {}) {
  Document document(text, "c.toml");
  for (const std::string& assignment : overrides) document.override_with(assignment);
  return document;
}

inline Config whole_config(const std::string& text, const Overrides& overrides = {}) {
  Document document = document_of(text, overrides);
  return read_config(document, "/project/c.toml");
}

inline Config config_of(const std::string& text, const Overrides& overrides = {}) {
  return whole_config(preamble + text, overrides);
}

}  // namespace hpsweep
