/**
 * A debiased exponential moving average. A sampled point counts as all those that it stands for,
 * so the line is much the same at any level of detail. Values that are not finite stay as they are.
 */
export function smooth(points, weight) {
  let average = 0;
  let mass = 0;
  return points.map(({ begins, value, count, mean }) => {
    // Each stretch starts anew, from its own value: those left out before it may be another stretch's.
    if (begins) [mass, count, mean] = [0, 1, value];
    if (!weight || !Number.isFinite(value)) return value;
    const decay = weight ** count;
    mass = mass * decay + (1 - decay);
    const share = (1 - decay) / mass;
    const newest = Number.isFinite(mean) ? mean : value; // The mean of huge values overflows.
    if (newest !== average) average = average * (1 - share) + newest * share;
    return average;
  });
}
