"""What `transpile bench` measures a device's memory bandwidth with."""

import transpile.lang as tp


@tp.kernel
def copy(source: tp.array[tp.uint32], target: tp.array[tp.uint32]):
    i = tp.tid()
    target[i] = source[i]
