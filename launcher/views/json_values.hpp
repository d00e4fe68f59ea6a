#pragma once

#include <nlohmann/json.hpp>

#include "launcher/store/status.hpp"

// For the few files that build JSON. A number that is not finite comes out as null.
namespace hpsweep {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace hpsweep
