// Kernel regression on the unit square, for the contour plot. A sample is [u, v, value].

// A kernel gives the weight of a sample at `b` for the estimate at `a`. With `options` the axis is
// a choice, and one option says nothing about another.
function kernel(bandwidth, options) {
  if (options) return (a, b) => Number(Math.floor(a * options) === Math.floor(b * options));
  return (a, b) => Math.exp(-0.5 * ((a - b) / bandwidth) ** 2);
}

// Far from all samples, the estimate is the middle of the values' range, which is 0 to 1.
const estimate = (sum, weight) => (sum + 0.5e-12) / (weight + 1e-12);

function leaveOneOutError(samples, [across, up]) {
  return d3.sum(samples, (heldOut) => {
    let [sum, weight] = [0, 0];
    for (const other of samples) {
      // Repeats are left out together, or each would predict the next at the least bandwidth.
      const isTwin = other[0] === heldOut[0] && other[1] === heldOut[1];
      const share = isTwin ? 0 : across(heldOut[0], other[0]) * up(heldOut[1], other[1]);
      sum += share * other[2];
      weight += share;
    }
    return (estimate(sum, weight) - heldOut[2]) ** 2;
  });
}

// The bandwidths that best predict each sample from the others.
function chooseKernels(samples, options) {
  const some = samples.filter((_, i) => i % Math.ceil(samples.length / 200) === 0);
  const tried = d3.cross(...options.map((count) => (count ? [1] : [0.06, 0.12, 0.3])));
  const kernels = (widths, factor) => widths.map((width, i) => kernel(width * factor, options[i]));
  const best = tried[d3.scan(tried.map((widths) => leaveOneOutError(some, kernels(widths, 1))))];
  // The best bandwidth in two dimensions shrinks with the sixth root of the number of samples.
  return kernels(best, (some.length / samples.length) ** (1 / 6));
}

// The estimates on a square grid, row by row, and the weight of the samples behind each.
// `options` has the number of options of each axis, or 0 for a range.
export function smoothed(samples, options, size) {
  const cell = (unit) => Math.max(0, Math.min(size - 1, Math.floor(unit * size)));
  const centres = d3.range(size).map((i) => (i + 0.5) / size);
  const [across, up] = chooseKernels(samples, options).map((it) =>
    centres.map((a) => centres.map((b) => it(a, b))),
  );
  const blurred = (amountOf) => {
    const bins = new Float64Array(size * size);
    for (const sample of samples)
      bins[cell(sample[1]) * size + cell(sample[0])] += amountOf(sample);
    const rows = bins.map((_, at) =>
      d3.sum(across[at % size], (share, i) => share * bins[at - (at % size) + i]),
    );
    return rows.map((_, at) =>
      d3.sum(up[Math.floor(at / size)], (share, i) => share * rows[i * size + (at % size)]),
    );
  };
  const weights = blurred(() => 1);
  return {
    values: blurred((sample) => sample[2]).map((sum, at) => estimate(sum, weights[at])),
    weights,
  };
}
