#include "sweep/policy/search/acquisition.hpp"

#include <algorithm>
#include <numeric>

#include "sweep/history/ranking.hpp"
#include "sweep/policy/numerics/normal.hpp"

namespace hpsweep {
namespace {

// The number of boxes grows as a power of the front's size.
constexpr std::size_t most_metrics_with_all_boxes = 3;
constexpr std::size_t largest_front_of_two = 64, largest_front_of_three = 32;

std::vector<std::vector<double>> front_of(const std::vector<std::vector<double>>& all) {
  std::vector<Losses> losses;
  for (const auto& values : all) {
    losses.emplace_back(values.front()).others.assign(values.begin() + 1, values.end());
  }
  std::vector<std::size_t> members = undominated(losses);
  const std::size_t metrics = all.front().size();
  const std::size_t most = metrics == 2 ? largest_front_of_two : largest_front_of_three;
  if (metrics <= most_metrics_with_all_boxes && members.size() > most) {
    const std::vector<std::size_t> place = places(losses);
    std::ranges::stable_sort(members, {}, [&](std::size_t member) { return place[member]; });
    members.resize(most);
  }
  std::vector<std::vector<double>> front;
  front.reserve(members.size());
  for (const std::size_t member : members) front.push_back(all[member]);
  return front;
}

}  // namespace

Acquisition::Acquisition(const Models& models, const std::vector<Point>& incumbents, Random& random)
    : models_(models) {
  std::vector<Values> all(incumbents.size());
  for (const GaussianProcess& model : models.metrics) {
    for (auto values = all.begin(); const double mean : model.means(incumbents)) {
      values++->push_back(mean);
    }
  }
  for (const auto& [model, bound] : models.constraints) {
    for (auto values = all.begin(); const double mean : model.means(incumbents)) {
      if (mean > bound) values->clear();
      ++values;
    }
  }
  std::erase(all, Values());
  if (all.empty()) return;
  const std::vector<Values> front = front_of(all);
  if (models.metrics.size() == 1) {
    edges_ = {{-HUGE_VAL, front[0][0]}};
    boxes_ = {{{0, 1}}};
  } else if (models.metrics.size() <= most_metrics_with_all_boxes) {
    split_undominated_region(front, reference_point(all, front));
  } else {
    choose_one_box(front, reference_point(all, front), random);
  }
}

// A reference point close to the front would let the front's ends grow only slowly, so it goes as
// far out as the worst trial. One trial that diverged must not set the scale, so there is a limit.
Acquisition::Values Acquisition::reference_point(const std::vector<Values>& all,
                                                 const std::vector<Values>& front) const {
  Values reference;
  for (std::size_t metric = 0; metric < models_.metrics.size(); ++metric) {
    const Warp& warp = models_.metrics[metric].warp();
    const auto height = [&](const Values& values) { return warp.height(values[metric]); };
    const double best = height(std::ranges::min(front, {}, height));
    const double end = height(std::ranges::max(front, {}, height));
    const double worst = height(std::ranges::max(all, {}, height));
    // The warped scale is standardised, so 0 is a typical trial.
    const double width = std::max(end - best, std::abs(warp.height(0) - best) + 1e-6 * best);
    reference.push_back(warp.at_height(std::clamp(worst, end + 0.1 * width, end + 3 * width)));
  }
  return reference;
}

// The front's values make a grid on all metrics but the last. Over each cell stands one box, up to
// the lowest point of the front that dominates the cell.
void Acquisition::split_undominated_region(const std::vector<Values>& front,
                                           const Values& reference) {
  for (std::size_t metric = 0; metric < reference.size(); ++metric) {
    std::vector<double>& edges = edges_.emplace_back(Values{-HUGE_VAL, reference[metric]});
    for (const Values& values : front) edges.push_back(values[metric]);
    std::ranges::sort(edges);
  }
  const std::size_t cells = front.size() + 1, last = reference.size() - 1;
  for (std::size_t cell = 0; cell < (last == 1 ? cells : cells * cells); ++cell) {
    Box box;
    for (std::size_t rest = cell; box.size() < last; rest /= cells) {
      box.emplace_back(rest % cells, rest % cells + 1);
    }
    double top = reference[last];
    for (const Values& values : front) {
      bool covers = true;
      for (std::size_t m = 0; m < last; ++m)
        covers = covers && values[m] <= edges_[m][box[m].first];
      if (covers) top = std::min(top, values[last]);
    }
    box.emplace_back(0, std::ranges::lower_bound(edges_[last], top) - edges_[last].begin());
    boxes_.push_back(std::move(box));
  }
}

// Goes from the reference point in a random direction until no point of the front dominates. All
// that lies below there is an improvement (Gaudrie, arXiv:1811.03862).
void Acquisition::choose_one_box(const std::vector<Values>& front, const Values& reference,
                                 Random& random) {
  Values direction = reference;
  for (std::size_t metric = 0; metric < direction.size(); ++metric) {
    double best = reference[metric];
    for (const Values& values : front) best = std::min(best, values[metric]);
    direction[metric] = (reference[metric] - best) * -std::log1p(-random.uniform());
  }
  double distance = 0;
  for (const Values& values : front) {
    double dominated = HUGE_VAL;
    for (std::size_t metric = 0; metric < direction.size(); ++metric) {
      dominated = std::min(dominated, (reference[metric] - values[metric]) / direction[metric]);
    }
    distance = std::max(distance, dominated);
  }
  for (std::size_t metric = 0; metric < direction.size(); ++metric) {
    edges_.push_back({-HUGE_VAL, reference[metric] - distance * direction[metric]});
  }
  boxes_ = {Box(direction.size(), {0, 1})};
}

double Acquisition::log_improvement(const std::vector<GaussianProcess::Prediction>& at) const {
  if (boxes_.size() == 1) {
    double sum = 0;
    for (std::size_t metric = 0; metric < at.size(); ++metric) {
      const auto [mean, deviation] = at[metric];
      sum += std::log(deviation) + log_normal_improvement((edges_[metric][1] - mean) / deviation);
    }
    return sum;
  }
  // The models are independent, so a box's gain is a product over the metrics (Yang,
  // arXiv:1904.12672). It is measured on the metrics' own scales, as a user measures a front.
  std::vector<std::vector<double>> gains = edges_;
  for (std::size_t metric = 0; metric < at.size(); ++metric) {
    const Warp& warp = models_.metrics[metric].warp();
    for (double& edge : gains[metric]) {
      edge = std::isinf(edge) ? 0 : warp.improvement(at[metric].mean, at[metric].deviation, edge);
    }
  }
  double total = 0;
  for (const Box& box : boxes_) {
    double gain = 1;
    for (std::size_t m = 0; m < at.size(); ++m) {
      gain *= gains[m][box[m].second] - gains[m][box[m].first];
    }
    total += gain;
  }
  return std::log(std::max(total, 1e-300));
}

std::vector<double> Acquisition::operator()(const std::vector<Point>& points) const {
  std::vector<double> worth(points.size());
  if (!boxes_.empty()) {
    std::vector<std::vector<GaussianProcess::Prediction>> at(points.size());
    for (const GaussianProcess& model : models_.metrics) {
      for (auto point = at.begin(); const auto& prediction : model.predict(points)) {
        point++->push_back(prediction);
      }
    }
    for (std::size_t i = 0; i < at.size(); ++i) worth[i] = log_improvement(at[i]);
  }
  for (const auto& [model, bound] : models_.constraints) {
    for (auto sum = worth.begin(); const auto& [mean, deviation] : model.predict(points)) {
      *sum++ += log_normal_cdf((bound - mean) / deviation);
    }
  }
  return worth;
}

}  // namespace hpsweep
