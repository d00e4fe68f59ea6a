// Reports a sum that changes if any input or label is wrong or out of place.
#include <hpsweep/trial.hpp>
#include <numeric>

namespace {

double input(const hpsweep::Dataset& data, std::int64_t index) {
  using enum hpsweep::DType;
  switch (data.dtype) {
    case uint8:
    case int8: return static_cast<const std::uint8_t*>(data.inputs)[index];
    case int32: return static_cast<const std::int32_t*>(data.inputs)[index];
    case int64: return static_cast<double>(static_cast<const std::int64_t*>(data.inputs)[index]);
    default: return static_cast<const float*>(data.inputs)[index];
  }
}

}  // namespace

HPSWEEP_TRIAL(trial) {
  const hpsweep::Dataset& data = trial.data();
  const auto size = std::accumulate(data.sample_shape.begin(), data.sample_shape.end(),
                                    std::int64_t{1}, std::multiplies<>());
  double sum = 0;
  for (std::int64_t i = 0; i < data.count * size; ++i) {
    const std::int64_t factor = (i % size + 1) * (data.labels[i / size] + 1);
    sum += input(data, i) * static_cast<double>(factor);
  }
  trial.report({{"loss", sum}, {"classes", data.classes}, {"validation", data.validation.size()}});
}
