"""Queries on segments and triangles."""

import transpile.lang as tp


@tp.func
def closest_point_edge_edge(p1: tp.vec3, q1: tp.vec3, p2: tp.vec3, q2: tp.vec3, epsilon: float):
    """How far along each of two segments, from 0 to 1, they come closest; and the distance there.

    A segment whose squared length is at most `epsilon` counts as a point.
    """
    first, second, apart = q1 - p1, q2 - p2, p1 - p2
    first_is_long = tp.length_sq(first) > epsilon
    along_first, along_second = 0.0, 0.0
    if tp.length_sq(second) > epsilon:
        normal = tp.cross(first, second)
        if first_is_long and tp.length_sq(normal) > 0.0:
            along_first = tp.clamp(tp.dot(normal, tp.cross(second, apart)) / tp.length_sq(normal), 0.0, 1.0)
        on_line = tp.dot(second, apart + first * along_first) / tp.length_sq(second)
        along_second = tp.clamp(on_line, 0.0, 1.0)
        if first_is_long and on_line != along_second:
            along_first = _along_segment(first, second * along_second - apart)
    elif first_is_long:
        along_first = _along_segment(first, -apart)
    return tp.vec3(along_first, along_second, tp.length((p2 + second * along_second) - (p1 + first * along_first)))


@tp.func
def _along_segment(segment: tp.vec3, point: tp.vec3):
    return tp.clamp(tp.dot(segment, point) / tp.length_sq(segment), 0.0, 1.0)


@tp.func
def intersect_tri_tri(v0: tp.Vector, v1: tp.Vector, v2: tp.Vector, u0: tp.Vector, u1: tp.Vector, u2: tp.Vector):
    """1 if the triangles (v0, v1, v2) and (u0, u1, u2) meet, and otherwise 0."""
    v, u = tp.matrix_from_rows(v0, v1, v2), tp.matrix_from_rows(u0, u1, u2)
    v_normal, u_normal = tp.cross(v1 - v0, v2 - v0), tp.cross(u1 - u0, u2 - u0)
    v_heights, u_heights = _heights(v, u0, u_normal), _heights(u, v0, v_normal)
    if _one_sided(v_heights) or _one_sided(u_heights):
        return 0
    if tp.max(tp.abs(v_heights)) == 0.0 or tp.max(tp.abs(u_heights)) == 0.0:
        return int(not (_edge_separates(v, u, v_normal) or _edge_separates(u, v, v_normal)))
    # Each triangle crosses the line where the two planes meet. They touch if those stretches overlap.
    line = tp.cross(v_normal, u_normal)
    v_stretch, u_stretch = _crossing(v * line, v_heights), _crossing(u * line, u_heights)
    return int(v_stretch.x <= u_stretch.y and u_stretch.x <= v_stretch.y)


@tp.func
def _heights(corners: tp.Matrix, origin: tp.Vector, normal: tp.Vector):
    """Of three corners above a plane, in units of its normal. Within 1e-6 they are on it."""
    heights = corners * normal - type(normal)(tp.dot(origin, normal))
    return type(heights)(*[tp.where(tp.abs(heights[i]) < 1e-6, 0.0, heights[i]) for i in range(3)])


@tp.func
def _one_sided(heights: tp.Vector):
    return tp.min(heights) > 0.0 or tp.max(heights) < 0.0


@tp.func
def _crossing(places: tp.Vector, heights: tp.Vector):
    """The least and the greatest place at which a triangle's edges have no height."""
    low, high = tp.max(places), tp.min(places)
    for i in range(3):
        here, there = heights[i], heights[(i + 1) % 3]
        if here == 0.0 or here * there < 0.0:
            place = places[i] if here == 0.0 else tp.lerp(places[i], places[(i + 1) % 3], here / (here - there))
            low, high = tp.min(low, place), tp.max(high, place)
    return tp.types.vector(2, places.dtype)(low, high)


@tp.func
def _edge_separates(a: tp.Matrix, b: tp.Matrix, normal: tp.Vector):
    """Whether a line along one of the edges of `a` has the two triangles, which share a plane, on different sides."""
    for i in range(3):
        across = tp.cross(normal, a[(i + 1) % 3] - a[i])
        if tp.min(b * across) > tp.max(a * across) or tp.max(b * across) < tp.min(a * across):
            return True
    return False
