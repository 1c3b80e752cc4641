"""Faults that are planted in one output. Each edits a batch in place, and returns False if it does not apply."""

import numpy as np


def _rms(values):
    return np.sqrt(np.square(values, dtype=np.float64).mean())


def _channels(x):
    """Channels last."""
    return np.moveaxis(x, 1, -1) if x.ndim == 4 else x


def _live_channel(x, rng):
    """Not one of the smaller half, which may be dead."""
    sizes = np.square(_channels(x)).reshape(-1, _channels(x).shape[-1]).mean(axis=0)
    return rng.choice(np.flatnonzero(sizes >= np.median(sizes)))


def nan(x, rng):
    x.flat[rng.integers(x.size)] = np.nan


def infinity(x, rng):
    x.flat[rng.integers(x.size)] = np.inf


def wild_value(x, rng):
    x.flat[rng.integers(x.size)] += 2 * np.abs(x).max()


def all_zeros(x, rng):
    x[...] = 0


def last_row_zero(x, rng):
    x[-1] = 0


def first_row_repeated(x, rng):
    x[1:] = x[0]
    return len(x) > 1


def rows_swapped(x, rng):
    x[:2] = x[:2][::-1].copy()
    return len(x) > 1


def scaled_by_2(x, rng):
    x *= 2


def scaled_by_10_percent(x, rng):
    x *= rng.choice([0.9, 1.1])


def offset_by_10_percent(x, rng):
    x += rng.choice([-0.1, 0.1]) * _rms(x)


def channel_zero(x, rng):
    _channels(x)[..., _live_channel(x, rng)] = 0
    return x.ndim > 2


def channel_negated(x, rng):
    _channels(x)[..., _live_channel(x, rng)] *= -1
    return x.ndim > 2


def wrong_layout(x, rng):
    x[...] = np.moveaxis(x, 1, -1).reshape(x.shape)
    return x.ndim > 2 and x.shape[1] > 1


def shifted_by_one(x, rng):
    x[...] = np.roll(x, 1, axis=-1)


def tail_unwritten(x, rng):
    x.reshape(-1)[-max(x[0].size // 32, 1) :] = 0


def scores_zero(x, rng):
    x[..., 4:] = 0


def scores_halved(x, rng):
    x[..., 4:] /= 2


def scores_of_other_boxes(x, rng):
    x[..., 4:] = np.roll(x[..., 4:], 1, axis=1)


EVERYWHERE = (
    *(nan, infinity, wild_value, all_zeros, last_row_zero, first_row_repeated, rows_swapped, scaled_by_2),
    *(scaled_by_10_percent, offset_by_10_percent, channel_zero, channel_negated, wrong_layout, shifted_by_one),
    tail_unwritten,
)
IN_DETECTIONS = (scores_zero, scores_halved, scores_of_other_boxes)
