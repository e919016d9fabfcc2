"""The Python API. What is public is what `transpile` itself exports."""
