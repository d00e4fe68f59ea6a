#pragma once

#include <functional>
#include <span>

#include "core/checkpoint/checkpoint.hpp"
#include "launcher/worker/children/interpreter.hpp"
#include "launcher/worker/runners/seeded_generators.hpp"

namespace hpsweep {

// Moves the objects that epochs() was given between Python and a checkpoint.
class PythonState {
 public:
  using Receive = std::function<client::FromClient()>;

  PythonState(Interpreter& python, SeededGenerators& generators, Receive receive,
              Interpreter::Idle idle)
      : python_(python),
        generators_(generators),
        receive_(std::move(receive)),
        idle_(std::move(idle)) {}

  void save(CheckpointWriter& writer);
  void load(StateReader& reader);

 private:
  void receive_bytes(std::span<char> bytes);
  void fetch(const client::Array& array, std::span<char> bytes);

  Interpreter& python_;
  SeededGenerators& generators_;
  Receive receive_;
  Interpreter::Idle idle_;
};

}  // namespace hpsweep
