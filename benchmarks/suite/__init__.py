"""The kernels that the benchmarks share: their source, their inputs, and the same kernels written by hand."""
