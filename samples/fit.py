"""Recovers the stiffness and damping of many springs from their motion, by gradient descent through a simulation.

python samples/fit.py [BACKEND]
"""

import sys

import numpy as np

import transpile
import transpile.lang as tp

STEP = 0.01
STEPS_PER_SAMPLE = 10


@tp.struct
class State:
    position: float
    velocity: float


@tp.func
def advance(state: State, spring: tp.vec2):
    """From one sample to the next. The spring is (stiffness, damping), and it hardens as it stretches."""
    for _ in range(STEPS_PER_SAMPLE):
        pull = spring[0] * state.position * (1.0 + 0.5 * state.position * state.position)
        state.velocity -= STEP * (pull + spring[1] * state.velocity)
        state.position += STEP * state.velocity
    return state


@tp.kernel
def observe(springs: tp.array[tp.vec2], track: tp.array2d[float]):
    """Lets each spring go from a stretch of 1, and samples its position."""
    i = tp.tid()
    state = State(1.0, 0.0)
    for sample in range(track.shape[1]):
        state = advance(state, springs[i])
        track[i, sample] = state.position


@tp.kernel
def mean_squared_error(track: tp.array2d[float], measured: tp.array2d[float], loss: tp.array[float]):
    i, sample = tp.tid()
    error = track[i, sample] - measured[i, sample]
    loss[0] += error * error / float(track.shape[0] * track.shape[1])


def fit(backend="interp", count=64, rounds=40, report=print):
    """Returns the springs that it found, and the true ones."""
    kernels = transpile.load(__file__)
    truth = np.random.default_rng(0).uniform((3.0, 0.3), (6.0, 1.2), (count, 2)).astype(np.float32)
    measured = np.zeros((count, 20), np.float32)
    kernels["observe"].launch(count, truth, measured, backend=backend)

    springs = np.full((count, 2), (4.5, 0.7), np.float32)
    momentum = np.zeros_like(springs)
    for round in range(rounds):
        track, loss = np.zeros_like(measured), np.zeros(1, np.float32)
        with transpile.Tape(wrt=[springs]) as tape:
            kernels["observe"].launch(count, springs, track, backend=backend)
            kernels["mean_squared_error"].launch(track.shape, track, measured, loss, backend=backend)
        tape.backward(loss, 1.0)
        momentum = 0.4 * momentum + tape.grad(springs)
        springs -= count * np.float32([8.0, 2.5]) * momentum
        if round % 10 == 0 or round == rounds - 1:
            report(f"round {round:2}: loss {loss[0]:.2e}, worst parameter off by {abs(springs - truth).max():.4f}")
    return springs, truth


if __name__ == "__main__":
    fit(*sys.argv[1:])
