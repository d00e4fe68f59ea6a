#include "sweep/policy/search/prior.hpp"

namespace hpsweep {

Prior::Prior(const Cube& cube, const WarmStart& warm_start)
    : guess_(cube.guess()), earlier_(cube.encode_all(warm_start.good)) {
  if (!guess_ && earlier_.empty()) return;

  const double share = guess_ && !earlier_.empty() ? 0.45 : 0.9;
  std::vector<Parzen::Kernel> kernels{{nullptr, 0.1}};
  if (guess_) kernels.push_back({&*guess_, share, 0.25});
  for (const Point& point : earlier_) kernels.push_back({&point, share / earlier_.size()});
  density_.emplace(cube.axes(), std::move(kernels),
                   std::vector(cube.axes().size(), Parzen::Width{0.1, 0.5}));
}

}  // namespace hpsweep
