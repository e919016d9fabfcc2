"""Runs WGSL through wgpu, on any WebGPU adapter."""

from transpile.backends.wgsl.backend import WgslBackend

__all__ = ["WgslBackend"]
