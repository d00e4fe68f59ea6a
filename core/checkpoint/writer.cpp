#include "core/checkpoint/writer.hpp"

#include <algorithm>
#include <utility>

#include "core/base/checkpoint_files.hpp"
#include "core/base/fields.hpp"
#include "core/base/shape.hpp"

namespace hpsweep {
namespace {

template <class T>
std::vector<T> gather_from(SavingRanks& ranks, const T& own) {
  std::vector<T> all;
  for (std::string& text : ranks.gather(encode(own)))
    all.push_back(decode<T>(std::exchange(text, {})));
  return all;
}

SaveOrder scatter_to(SavingRanks& ranks, const std::vector<SaveOrder>& orders) {
  std::vector<std::string> texts(orders.size());
  std::ranges::transform(orders, texts.begin(), encode<SaveOrder>);
  return decode<SaveOrder>(ranks.scatter(std::move(texts)));
}

}  // namespace

CheckpointWriter::CheckpointWriter(fs::path path, CheckpointLabel label,
                                   std::function<void()> on_progress)
    : path_(std::move(path)), label_(std::move(label)), on_progress_(std::move(on_progress)) {}

void CheckpointWriter::take(StateSource& state, SavingRanks& ranks, Room room) {
  rank_ = ranks.rank();
  room_ = room;
  Description own = state.describe();
  std::vector<Description> descriptions = gather_from(ranks, own);
  pieces_ = std::move(own.pieces);
  std::optional<SavePlanner> planner;
  std::vector<SaveOrder> orders;
  if (rank_ == 0) {
    std::vector<std::string> nodes(ranks.size());
    for (int rank = 0; rank < ranks.size(); ++rank) nodes[rank] = ranks.node_of(rank);
    orders = planner.emplace(std::move(descriptions), std::move(nodes)).compare();
  }

  std::vector<std::uint64_t> own_digests;
  if (ranks.size() > 1)
    own_digests = carry_out(scatter_to(ranks, orders), state, StateSource::Pass::first);
  const auto digests = gather_from(ranks, own_digests);
  if (planner) {
    orders = planner->settle(digests);
    contents_ = contents_of(*planner);
  }

  carry_out(scatter_to(ranks, orders), state, StateSource::Pass::last);
  // No rank gets past this unless all have got here, so none waits for a part that never comes.
  received_ = gather_from(ranks, std::exchange(to_send_, {}));
}

// Returns the digests that the order asks for.
std::vector<std::uint64_t> CheckpointWriter::carry_out(const SaveOrder& order, StateSource& state,
                                                       StateSource::Pass pass) {
  const std::uint64_t for_node = std::min(room_.node_bytes, order.node_bytes);
  room_.node_bytes -= for_node;
  if (room_.buffer && for_node > 0)
    room_.buffer->allow(__uint128_t{for_node} * order.own_bytes / order.node_bytes);

  std::vector<int> indices(order.tasks.size());
  std::ranges::transform(order.tasks, indices.begin(), &SaveOrder::Task::index);
  std::vector<std::uint64_t> digests;
  auto task = order.tasks.begin();
  state.fetch(indices, pass, [&](int index, const ArrayBytes& array) {
    on_progress_();
    const char* copy = keep(*task, array);
    if (task->digests)
      digests.push_back(
          digest_of(copy ? bytes_at(copy) : array, byte_count(pieces_[index].piece.type)));
    ++task;
  });
  return digests;
}

// Returns the copy, if it has made one.
const char* CheckpointWriter::keep(const SaveOrder::Task& task, const ArrayBytes& array) {
  const std::size_t bytes = byte_count(pieces_[task.index].piece.type);
  if (task.destination == Destination::none) return nullptr;
  char* copy = nullptr;
  if (task.destination == Destination::rank_0) {
    copy = to_send_.emplace_back(task.index, std::string(bytes, '\0')).second.data();
  } else if (room_.buffer) {
    copy = room_.buffer->allocate(bytes);
    if (copy) copies_.push_back({task.index, task.destination, copy});
  }
  copy ? copy_array(array, {copy, bytes}) : write(task.index, task.destination, array);
  return copy;
}

ArrayFileWriter& CheckpointWriter::file_for(Destination destination) {
  if (destination == Destination::main) return main_ ? *main_ : main_.emplace(path_, on_progress_);
  return part_ ? *part_ : part_.emplace(part_file(path_, rank_), on_progress_);
}

void CheckpointWriter::write(int index, Destination destination, const ArrayBytes& array) {
  const KeyedPiece& it = pieces_[index];
  const bool is_named_by_start = it.is_shard() && destination == Destination::part;
  file_for(destination)
      .write(is_named_by_start ? shard_key(it.key, it.piece.start) : it.key, it.piece.type, array);
}

void CheckpointWriter::write_copies(Destination destination) {
  for (const Copy& copy : copies_) {
    if (copy.destination == destination) write(copy.index, destination, bytes_at(copy.data));
  }
}

std::optional<Fingerprint> CheckpointWriter::write_part() {
  write_copies(Destination::part);
  if (!part_) return std::nullopt;
  const Fingerprint print = part_->commit();
  part_.reset();
  return print;
}

CheckpointWriter::Committed CheckpointWriter::commit(const AwaitParts& await_parts) {
  Catalog& catalog = contents_.catalog;
  write_copies(Destination::main);
  ArrayFileWriter& main = file_for(Destination::main);
  write_label(main, label_, catalog.ranks);
  write_contents(main, path_, contents_, std::exchange(received_, {}), on_progress_);
  std::set<int> writers;
  for (const auto& [rank, unknown] : catalog.parts) writers.insert(rank);
  catalog.parts = await_parts(writers);
  write_catalog(main, catalog);
  const Fingerprint print = main.commit();
  main_.reset();
  return {print, !catalog.binding_key.empty()};
}

}  // namespace hpsweep
