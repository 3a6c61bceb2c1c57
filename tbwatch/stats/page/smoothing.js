/**
 * A debiased exponential moving average. A sampled point counts as all those that it stands for,
 * so the line is much the same at any level of detail. Values that are not finite stay as they are.
 */
export function smooth(points, weight) {
  let average = 0;
  let mass = 0;
  return points.map(({ step, value, count, mean }, i) => {
    if (step < points[i - 1]?.step) mass = 0; // A restart does not continue what it wrote over.
    if (!weight || !Number.isFinite(value)) return value;
    const decay = weight ** count;
    mass = mass * decay + (1 - decay);
    const share = (1 - decay) / mass;
    const newest = Number.isFinite(mean) ? mean : value; // The mean of huge values overflows.
    if (newest !== average) average = average * (1 - share) + newest * share;
    return average;
  });
}
