#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hpsweep/dtype.hpp"

// How objects go into a checkpoint. To add a type, give it a save_state and a load_state like those
// below, in its own namespace.
namespace hpsweep {

struct ArrayType {
  DType dtype = DType::float32;
  std::vector<std::int64_t> shape;  // Empty for a scalar.

  bool operator==(const ArrayType&) const = default;
};

// Keys are HDF5 paths, such as "model/layer_1.weight". Data is contiguous, in host memory.
class StateWriter {
 public:
  virtual ~StateWriter() = default;
  virtual void write(const std::string& key, const ArrayType& type, const void* data) = 0;
};

class StateReader {
 public:
  virtual ~StateReader() = default;
  virtual std::optional<ArrayType> find(const std::string& key) = 0;
  // Throws if the key is missing or holds another shape.
  virtual void read(const std::string& key, const ArrayType& type, void* data) = 0;
};

template <Number T>
void save_state(StateWriter& writer, const std::string& key, const T& number) {
  writer.write(key, {dtype_of<T>(), {}}, &number);
}

template <Number T>
void load_state(StateReader& reader, const std::string& key, T& number) {
  reader.read(key, {dtype_of<T>(), {}}, &number);
}

template <Number T>
void save_state(StateWriter& writer, const std::string& key, const std::vector<T>& numbers) {
  writer.write(key, {dtype_of<T>(), {std::ssize(numbers)}}, numbers.data());
}

template <Number T>
void load_state(StateReader& reader, const std::string& key, std::vector<T>& numbers) {
  const auto stored = reader.find(key);
  if (stored && stored->shape.size() == 1) numbers.resize(stored->shape[0]);
  reader.read(key, {dtype_of<T>(), {std::ssize(numbers)}}, numbers.data());
}

}  // namespace hpsweep
