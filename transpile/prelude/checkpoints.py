"""What the adjoint of a replayed loop calls."""

import transpile.lang as tp


@tp.func
def _checkpoint_stride(remaining: int, free: int):
    """How many trips to replay before the next checkpoint, by Griewank's binomial rule.

    With s checkpoints, (s + r) choose r trips can be reversed while replaying none of them more than r times.
    """
    if free == 0:
        return remaining
    if remaining <= free + 1:
        return 1
    if remaining > 1000000:
        return remaining // 2
    r = 0
    reach = 1
    reach_before = 0
    reach_two_before = 0
    while reach <= remaining:
        r += 1
        reach_two_before = reach_before
        reach_before = reach
        reach = reach * (free + 1 + r) / r
    return max(max(reach_two_before, remaining + 1 - (reach - reach_before)), 1)
