"""Particles that fall, feel drag, and bounce on the floor: structs, vectors and a helper."""

import warp as wp

GRAVITY = wp.vec3(0.0, -9.81, 0.0)


@wp.struct
class Particle:
    position: wp.vec3
    velocity: wp.vec3
    mass: float


@wp.struct
class World:
    drag: float
    restitution: float


@wp.func
def bounce(p: Particle, restitution: float):
    """Reflects a particle that has fallen through the floor, at y = 0."""
    if p.position.y >= 0.0:
        return p
    p.position.y = -p.position.y
    p.velocity.y = -restitution * p.velocity.y
    return p


@wp.kernel
def step(particles: wp.array[Particle], world: World, dt: float):
    """One step of semi-implicit Euler."""
    i = wp.tid()
    p = particles[i]
    # Drag grows with the square of the speed.
    force = p.velocity * (-world.drag * wp.length(p.velocity))
    p.velocity += (GRAVITY + force / p.mass) * dt
    p.position += p.velocity * dt
    particles[i] = bounce(p, world.restitution)
