"""Seeded, well-typed programs, on which every backend must agree exactly with the interpreter.

`PYTHONPATH=tests python -m fuzz --help` runs a sweep, and shrinks a program that fails.
"""
