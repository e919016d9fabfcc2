"""Limits on source files. The largest file of Warp and Newton is 1.1 MiB, and the deepest statement has 30 levels."""

MAX_FILE_BYTES = 8 << 20

# Levels of blocks, brackets and operators in one statement. An `elif` chain is one level, and so is `a + b + ...`.
MAX_NESTING = 100
