#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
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

// One rank's array, or its shard of one.
struct StatePiece {
  enum class Kind {
    // Each rank gets its own back. If the ranks differ, a resume needs the same number of ranks.
    plain,
    // Each rank gets its own back, and a rank that the saving run did not have gets rank 0's.
    loose,
    // The ranks' shards cover the whole array, and overlap only where they are the same shard.
    shard
  };

  ArrayType type;
  Kind kind = Kind::plain;
  std::vector<std::int64_t> whole = {}, start = {};  // Where a shard lies in the whole array.

  bool operator==(const StatePiece&) const = default;
};

// Keys are HDF5 paths, such as "model/layer_1.weight". Data is contiguous, in host memory.
// For one checkpoint, every rank's objects are saved up to three times, and must give the same
// arrays each time.
class StateWriter {
 public:
  virtual ~StateWriter() = default;
  virtual void write(const std::string& key, const ArrayType& type, const void* data) = 0;
  // Calls `data` only if this rank's bytes are needed, and before it returns.
  virtual void write_piece(const std::string& key, const StatePiece& piece,
                           const std::function<const void*()>& data) {
    if (piece.kind == StatePiece::Kind::shard)
      throw std::logic_error("this StateWriter must override write_piece to take a shard");
    write(key, piece.type, data());
  }
};

class StateReader {
 public:
  virtual ~StateReader() = default;
  virtual std::optional<ArrayType> find(const std::string& key) = 0;
  // Throws if the key is missing or holds another shape.
  virtual void read(const std::string& key, const ArrayType& type, void* data) = 0;
  // Reads any shard of an array, however the ranks that saved it had cut it.
  virtual void read_shard(const std::string& /*key*/, const StatePiece& /*shard*/, void* /*data*/) {
    throw std::logic_error("this StateReader must override read_shard to give a shard");
  }
};

namespace detail {

// Gives each array the kind and the place of `like`.
class MarkingWriter final : public StateWriter {
 public:
  MarkingWriter(StateWriter& writer, StatePiece like) : writer_(writer), like_(std::move(like)) {}

  void write(const std::string& key, const ArrayType& type, const void* data) override {
    write_piece(key, {type}, [data] { return data; });
  }
  void write_piece(const std::string& key, const StatePiece& piece,
                   const std::function<const void*()>& data) override {
    like_.type = piece.type;
    writer_.write_piece(key, piece.kind == StatePiece::Kind::shard ? piece : like_, data);
  }

 private:
  StateWriter& writer_;
  StatePiece like_;
};

// Reads each array from the place of `like`. It finds none, so that a vector keeps its size.
class ShardReader final : public StateReader {
 public:
  ShardReader(StateReader& reader, StatePiece like) : reader_(reader), like_(std::move(like)) {}

  std::optional<ArrayType> find(const std::string& /*key*/) override { return std::nullopt; }
  void read(const std::string& key, const ArrayType& type, void* data) override {
    like_.type = type;
    reader_.read_shard(key, like_, data);
  }

 private:
  StateReader& reader_;
  StatePiece like_;
};

}  // namespace detail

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
