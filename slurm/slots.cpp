#include <algorithm>
#include <queue>
#include <utility>

#include "slurm/node.hpp"

namespace hpsweep::slurm {
namespace {

// A slot is first laid out as a number of ranks on each of its nodes. The ranks themselves are
// chosen later, once they have their GPUs.
struct Piece {
  int node, ranks;
};
using Shape = std::vector<Piece>;

struct Capacity {
  int free;    // Ranks in no slot yet.
  int widest;  // The most that one slot may take, so that each has a GPU to itself.
};

// As many slots as possible from `pieces` different nodes that give `width` ranks each.
std::vector<Shape> even_shapes(const std::vector<Capacity>& capacities, int pieces, int width) {
  std::priority_queue<std::pair<int, int>> most_free;  // Pieces left, and minus the node.
  for (int node = 0; node < std::ssize(capacities); ++node) {
    const auto [free, widest] = capacities[node];
    if (width <= free && width <= widest) most_free.emplace(free / width, -node);
  }
  std::vector<Shape> shapes;
  while (std::ssize(most_free) >= pieces) {
    std::vector<std::pair<int, int>> taken(pieces);
    for (auto& entry : taken) {
      entry = most_free.top();
      most_free.pop();
    }
    Shape& shape = shapes.emplace_back();
    for (const auto& [left, minus_node] : taken) {
      shape.push_back({-minus_node, width});
      if (left > 1) most_free.emplace(left - 1, minus_node);
    }
    std::ranges::sort(shape, {}, &Piece::node);
  }
  return shapes;
}

// The split over several nodes that gives the most slots; on a tie, over the fewest nodes.
std::vector<Shape> best_spanning_shapes(const std::vector<Capacity>& capacities, int size) {
  std::vector<Shape> best;
  for (int pieces = 2; pieces <= std::min<std::ptrdiff_t>(size, std::ssize(capacities)); ++pieces) {
    if (size % pieces != 0) continue;
    std::vector<Shape> shapes = even_shapes(capacities, pieces, size / pieces);
    if (shapes.size() > best.size()) best = std::move(shapes);
  }
  return best;
}

std::vector<Shape> uneven_shapes(const std::vector<Capacity>& capacities, int size) {
  std::vector<Shape> shapes;
  Shape shape;
  int missing = size;
  for (int node = 0; node < std::ssize(capacities); ++node) {
    for (int free = capacities[node].free; free > 0;) {
      const int ranks = std::min(free, missing);
      shape.push_back({node, ranks});
      free -= ranks;
      missing -= ranks;
      if (missing > 0) continue;
      shapes.push_back(std::exchange(shape, {}));
      missing = size;
    }
  }
  return shapes;
}

std::vector<Shape> lay_out(std::vector<Capacity> capacities, int size) {
  std::vector<Shape> shapes, more = even_shapes(capacities, 1, size);
  do {
    for (Shape& shape : more) {
      for (const Piece& piece : shape) capacities[piece.node].free -= piece.ranks;
      shapes.push_back(std::move(shape));
    }
    more = best_spanning_shapes(capacities, size);
  } while (!more.empty());
  // Some frameworks assume equal ranks on each node, but an uneven slot beats none.
  return shapes.empty() ? uneven_shapes(capacities, size) : shapes;
}

void choose_workers(const Node& node, int count) {
  std::vector<Rank*> ranks = node.ranks;
  std::ranges::sort(ranks, {}, [](const Rank* rank) {
    return std::pair(rank->visible().empty(), rank->plan->rank);
  });
  for (int i = 0; i < count; ++i) ranks[i]->works = true;
}

}  // namespace

std::vector<std::vector<int>> form_slots(std::vector<Node>& nodes, int ranks_per_trial,
                                         double gpus_per_rank) {
  std::vector<Capacity> capacities;
  for (const Node& node : nodes) {
    const int gpus = gpus_per_rank > 0 && gpus_per_rank < 1 ? node.count_visible_gpus() : 0;
    capacities.push_back({static_cast<int>(node.ranks.size()), gpus > 0 ? gpus : ranks_per_trial});
  }
  const std::vector<Shape> shapes = lay_out(capacities, ranks_per_trial);

  std::vector<int> workers(nodes.size());
  for (const Shape& shape : shapes) {
    for (const Piece& piece : shape) workers[piece.node] += piece.ranks;
  }
  std::vector<std::vector<Rank*>> interleaved;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    choose_workers(nodes[i], workers[i]);
    assign_gpus(nodes[i], gpus_per_rank);
    interleaved.push_back(interleave_by_gpu(nodes[i]));
  }

  std::vector<std::vector<int>> slots;
  std::vector<int> taken(nodes.size());
  for (const Shape& shape : shapes) {
    std::vector<int>& slot = slots.emplace_back();
    for (const auto& [node, ranks] : shape) {
      for (int i = 0; i < ranks; ++i) slot.push_back(interleaved[node][taken[node]++]->plan->rank);
      std::sort(slot.end() - ranks, slot.end());
    }
  }
  std::ranges::sort(slots);
  return slots;
}

}  // namespace hpsweep::slurm
