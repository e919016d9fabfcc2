"""`cuda-cpu` and `hip-cpu`: the emitted text itself, built by the host's C++ compiler behind a shim."""

from transpile.backends.cpu.backend import CudaCpuBackend, HipCpuBackend

__all__ = ["CudaCpuBackend", "HipCpuBackend"]
