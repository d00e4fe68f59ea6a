#include "launcher/worker/runners/python_state.hpp"

#include <algorithm>

#include "core/base/shape.hpp"
#include "launcher/system/procfs.hpp"

namespace hpsweep {

void PythonState::receive_bytes(std::span<char> bytes) {
  constexpr std::size_t piece_bytes = 256 << 10;
  for (std::string piece; !bytes.empty(); bytes = bytes.subspan(piece.size())) {
    python_.receive_bytes(piece, std::min(piece_bytes, bytes.size()), idle_);
    std::ranges::copy(piece, bytes.begin());
  }
}

void PythonState::fetch(const client::Array& array, std::span<char> bytes) {
  if (array.address) {
    // A site may forbid this, as with Yama's ptrace_scope of 2.
    const bool is_copied = copy_in_parts(bytes.size(), [&](std::size_t offset, std::size_t count) {
      return read_memory_of(python_.pid(), *array.address + offset, bytes.subspan(offset, count));
    });
    python_.send(client::Copied{is_copied}, idle_);
    if (is_copied) return;
  }
  receive_bytes(bytes);
}

void PythonState::save(CheckpointWriter& writer) {
  python_.send(client::Save{}, idle_);
  client::FromClient received;
  while (!std::holds_alternative<client::Served>(received = receive_())) {
    if (const auto* array = std::get_if<client::Array>(&received))
      writer.write_fetched(array->key, array->type, [&](auto bytes) { fetch(*array, bytes); });
  }
  generators_.save(writer, std::get<client::Served>(received).generators);
}

void PythonState::load(StateReader& reader) {
  python_.send(client::Load{generators_.load(reader)}, idle_);
  std::string bytes;
  for (client::FromClient received;
       !std::holds_alternative<client::Served>(received = receive_());) {
    const auto* read = std::get_if<client::Read>(&received);
    if (read == nullptr) continue;
    const auto type = reader.find(read->key);
    if (!type) throw DamagedCheckpoint(fmt::format("the checkpoint has no {}", read->key));
    bytes.resize(byte_count(*type));
    reader.read(read->key, *type, bytes.data());
    python_.send(client::Array{read->key, *type}, idle_);
    python_.send_bytes(bytes, idle_);
  }
}

}  // namespace hpsweep
