"""TensorBoard's smoothing as a plain loop, without tbwatch's code."""

import math


def smoothed(values, weight):
    total, count, found = 0.0, 0, []
    for value in values:
        if math.isfinite(value):
            total, count = weight * total + (1 - weight) * value, count + 1
            value = total / (1 - weight**count)
        found.append(value)
    return found
