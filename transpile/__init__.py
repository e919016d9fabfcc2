"""Write a GPU kernel once, in Python; get CUDA, HIP and WGSL, compiled and verified."""

from transpile.errors import BackendUnavailable, CompileError, KernelError, KernelWarning

__all__ = ["BackendUnavailable", "CompileError", "KernelError", "KernelWarning"]
