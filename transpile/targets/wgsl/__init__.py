"""WGSL: the passes that fit a kernel to core WebGPU, and its printer. `target.py` lists them in order."""

from transpile.targets.wgsl.target import WgslTarget

__all__ = ["WgslTarget"]
