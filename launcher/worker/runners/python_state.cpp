#include "launcher/worker/runners/python_state.hpp"

#include <string>

#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "core/base/shape.hpp"
#include "launcher/system/procfs.hpp"

namespace hpsweep {
namespace {

struct MemoryIsGone {};

StatePiece::Kind kind_of(const client::Piece& piece) {
  if (piece.whole) return StatePiece::Kind::shard;
  return piece.is_loose ? StatePiece::Kind::loose : StatePiece::Kind::plain;
}

// Python's box spans any further axes of the array.
ArrayBox box_of(const client::Read& read, const std::vector<std::int64_t>& whole) {
  ArrayBox box{read.start, read.shape};
  for (std::size_t axis = box.shape.size(); axis < whole.size(); ++axis) {
    box.start.push_back(0);
    box.shape.push_back(whole[axis]);
  }
  return box;
}

}  // namespace

template <class Message>
Message PythonState::await() {
  client::FromClient received;
  while (!std::holds_alternative<Message>(received = receive_())) continue;
  return std::get<Message>(std::move(received));
}

// Memory that goes away halfway means that Python has ended, and the socket then tells why.
template <class Transfer>
void PythonState::in_pythons_memory(Transfer transfer) {
  try {
    transfer();
  } catch (const MemoryIsGone&) {
    const double due_by = steady_seconds() + 10;
    python_.receive_line([&] {
      idle_();
      if (steady_seconds() > due_by)
        fail(
            "an array was freed during a checkpoint; let no other thread change the trial's state");
    });
    throw Interpreter::Exited();
  }
  python_.send(client::Copied{true}, idle_);
}

// Only PyTorch's meshes give shards here. Pipeline stages then share keys, and replicas drift
// apart.
Description PythonState::describe() {
  python_.send(client::Save{}, idle_);
  Description description{.shards_may_conflict = true};
  sizes_.clear();
  const auto served = await<client::Served>();
  for (const client::Piece& it : served.pieces) {
    sizes_.push_back(byte_count(it.type));
    description.pieces.push_back(
        {it.key, {it.type, kind_of(it), it.whole.value_or(std::vector<std::int64_t>()), it.start}});
  }
  return description;
}

void PythonState::fetch(std::span<const int> indices, Pass pass, const Take& take) {
  python_.send(client::Fetch{{indices.begin(), indices.end()}, pass == Pass::last}, idle_);
  for (const int index : indices) fetch_array(index, take);
  await<client::Served>();
}

void PythonState::fetch_array(int index, const Take& take) {
  if (const auto address = await<client::Memory>().address) {
    const auto copy = [&](std::size_t offset, std::span<char> into) {
      if (!read_memory_of(python_.pid(), *address + offset, into)) throw MemoryIsGone();
    };
    if (char first = 0; read_memory_of(python_.pid(), *address, {&first, 1}))
      return in_pythons_memory([&] { take(index, copy); });
    python_.send(client::Copied{false}, idle_);
  }
  std::string bytes;
  python_.receive_bytes(bytes, sizes_[index], idle_);
  take(index, bytes_at(bytes.data()));
}

void PythonState::load(CheckpointReader& reader) {
  python_.send(client::Load{}, idle_);
  for (client::FromClient received;
       !std::holds_alternative<client::Served>(received = receive_());) {
    if (const auto* read = std::get_if<client::Read>(&received)) send_array(reader, *read);
  }
}

void PythonState::send_array(CheckpointReader& reader, const client::Read& read) {
  constexpr std::size_t large_array_bytes = 256 << 10;
  const auto whole = reader.find(read.key);
  if (!whole) return python_.send(client::Found{}, idle_);
  const ArrayBox box = box_of(read, whole->shape);
  const std::size_t size = byte_count({whole->dtype, box.shape});
  python_.send(client::Found{whole->dtype, box.shape, size >= large_array_bytes}, idle_);
  if (size >= large_array_bytes) {
    const auto address = await<client::Memory>().address;
    const auto copy = [&](std::size_t offset, std::string_view bytes) {
      if (!write_memory_of(python_.pid(), *address + offset, bytes)) throw MemoryIsGone();
    };
    if (address && write_memory_of(python_.pid(), *address, "?"))
      return in_pythons_memory([&] { reader.read_box(read.key, box, copy); });
    python_.send(client::Copied{false}, idle_);
  }
  std::string bytes(size, '\0');
  reader.read_box(read.key, box, sink_at(bytes.data()));
  python_.send_bytes(bytes, idle_);
}

}  // namespace hpsweep
