"""The limits that more than one stage relies on. docs/limits.md lists these and the others."""

# Threads in a launch, and scalars in an array. Indices are int32, and a loop over an array's length may
# overshoot it by up to LOOP_HEADROOM without overflowing.
LOOP_HEADROOM = 1 << 16
MAX_THREADS = (1 << 31) - LOOP_HEADROOM
MAX_ARRAY_SCALARS = (1 << 31) - LOOP_HEADROOM

# The bytes of one array that `zeros:` or `random:` makes.
GENERATED_BYTES = 1 << 30

# What the checker evaluates and expands.
MAX_UNROLL = 4096
MAX_CALL_DEPTH = 200
MAX_INTEGER_BITS = 4096
MAX_STATIC_STEPS = 200_000
MAX_COMPONENTS = 4096
MAX_RESOLUTION_DEPTH = 2000

# The checker splits a deeper expression with temporaries, so that no later stage or vendor's parser need care.
MAX_EXPRESSION_DEPTH = 40
