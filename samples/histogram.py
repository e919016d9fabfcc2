"""Counting values into bins: many threads add to one element, so the add is atomic."""

import warp as wp


@wp.kernel
def histogram(values: wp.array[float], low: float, width: float, counts: wp.array[int]):
    """Values outside the range land in the first or the last bin."""
    i = wp.tid()
    slot = int(wp.floor((values[i] - low) / width))
    counts[wp.max(0, wp.min(slot, len(counts) - 1))] += 1
