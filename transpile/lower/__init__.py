"""Passes from IR to IR, one a file, and the analyses that they share. Each target lists those that it runs."""
