"""CUDA and HIP, which share their passes and their printer. Start at `target`."""

from transpile.targets.cfamily.target import CFamilyTarget, CudaTarget, HipTarget

__all__ = ["CFamilyTarget", "CudaTarget", "HipTarget"]
