"""What `data/fused.pickle` refers to by name."""

import numpy as np

import cuwhere


@cuwhere.fuse
def rectified(x):
    return np.where(x > 0, x, 0)


@cuwhere.fuse(trace_once=True)
def doubled(x):
    return x * 2


def halved(x):
    return x / 2


class Model:
    def __init__(self, scale):
        self.scale = scale

    @cuwhere.fuse
    def scaled(self, x):
        return x * self.scale
