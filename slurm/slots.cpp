#include <algorithm>
#include <queue>
#include <utility>

#include <ranges>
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

// On one node if it fits one, and otherwise on as few as can take equal parts of it. No ranks are
// left over for it to gather, since smaller trials use those.
std::vector<Shape> lay_out_beside_others(std::vector<Capacity> capacities, int size) {
  for (int pieces = 1; pieces <= std::min<std::ptrdiff_t>(size, std::ssize(capacities)); ++pieces) {
    if (size % pieces != 0) continue;
    if (auto shapes = even_shapes(capacities, pieces, size / pieces); !shapes.empty())
      return shapes;
  }
  for (Capacity& node : capacities) node.free = std::min(node.free, node.widest);
  return uneven_shapes(capacities, size);
}

// Slots that do not overlap.
struct Layer {
  std::vector<Shape> shapes;
  bool from_the_end = false;  // Of each node's ranks.
};

// A size that leaves ranks of a node over is also laid out from the node's other end. Then 5 ranks
// and 3 fit a node of 8 together.
std::vector<Layer> layers_for(const std::vector<Capacity>& capacities,
                              const std::vector<int>& sizes) {
  if (sizes.size() == 1) return {{lay_out(capacities, sizes.front())}};
  std::vector<Layer> layers;
  for (const int size : sizes) {
    std::vector<Shape> shapes = lay_out_beside_others(capacities, size);
    if (shapes.empty()) continue;
    layers.push_back({shapes});
    std::erase_if(shapes, [&](const Shape& shape) {
      return shape.size() > 1 || capacities[shape.front().node].free % size == 0;
    });
    if (!shapes.empty()) layers.push_back({std::move(shapes), true});
  }
  return layers;
}

std::vector<int> count_workers(const std::vector<Capacity>& capacities,
                               const std::vector<Layer>& layers) {
  std::vector<int> workers(capacities.size());
  for (const Layer& layer : layers) {
    std::vector<int> taken(capacities.size());
    for (const auto& [node, ranks] : std::views::join(layer.shapes)) {
      taken[node] += ranks;
      workers[node] =
          std::max(workers[node], layer.from_the_end ? capacities[node].free : taken[node]);
    }
  }
  return workers;
}

std::vector<std::vector<int>> slots_of(const Layer& layer,
                                       const std::vector<std::vector<Rank*>>& workers) {
  std::vector<std::vector<int>> slots;
  std::vector<std::size_t> taken(workers.size());
  for (const Shape& shape : layer.shapes) {
    std::vector<int>& slot = slots.emplace_back();
    for (const auto& [node, ranks] : shape) {
      for (int i = 0; i < ranks; ++i) {
        const std::size_t at = taken[node]++;
        slot.push_back(
            workers[node][layer.from_the_end ? workers[node].size() - 1 - at : at]->plan->rank);
      }
      std::sort(slot.end() - ranks, slot.end());
    }
  }
  std::ranges::sort(slots);
  return slots;
}

void choose_workers(const Node& node, int count) {
  std::vector<Rank*> ranks = node.ranks;
  std::ranges::sort(ranks, {}, [](const Rank* rank) {
    return std::pair(rank->visible().empty(), rank->plan->rank);
  });
  for (int i = 0; i < count; ++i) ranks[i]->works = true;
}

}  // namespace

void form_slots(std::vector<Node>& nodes, const std::vector<int>& sizes, Plan& plan) {
  std::vector<Capacity> capacities;
  for (const Node& node : nodes) {
    const bool shares = plan.gpus_per_rank > 0 && plan.gpus_per_rank < 1;
    const int gpus = shares ? node.count_visible_gpus() : 0;
    capacities.push_back({static_cast<int>(node.ranks.size()), gpus > 0 ? gpus : sizes.back()});
  }
  const std::vector<Layer> layers = layers_for(capacities, sizes);
  const std::vector<int> counts = count_workers(capacities, layers);
  std::vector<std::vector<Rank*>> workers;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    choose_workers(nodes[i], counts[i]);
    assign_gpus(nodes[i], plan.gpus_per_rank);
    workers.push_back(interleave_by_gpu(nodes[i]));
  }
  for (int layer = 0; layer < std::ssize(layers); ++layer) {
    for (std::vector<int>& slot : slots_of(layers[layer], workers)) {
      for (const int rank : slot)
        plan.ranks[rank].slots.push_back(static_cast<int>(plan.slots.size()));
      plan.slots.push_back(std::move(slot));
      plan.layers.push_back(layer);
    }
  }
}

}  // namespace hpsweep::slurm
