"""Blocks as a user would write them."""

from blocktap.blocks import Block


class Backlash(Block):
    width: float
    states = 1
    real_only = True

    @staticmethod
    def output(p, s, x):
        return min(max(s[0], x - p[0] / 2), x + p[0] / 2)

    @staticmethod
    def advance(p, s, x, y):
        s[0] = y
