"""The loop's cached softmaxes, recomputed for a whole block in passes that vectorise."""

import math
from typing import Any

import numpy as np

from offpac.arrays import Array
from offpac.engine.layout import WIDEST, Block
from offpac.engine.slots import LEARNS_THETA, LOGS, MASKED, TEMPERS, A
from offpac.engine.views import rows_at
from offpac.jit.intrinsics import row, select
from offpac.numerics.functions import exp, log


def refresh_policies(block: Block) -> None:
    """Recompute the cached softmaxes of the one row that changed in each run.

    A row's largest logit has weight exp(0) = 1, so only the other A - 1 are queued for exp.
    """
    if not LEARNS_THETA:
        return
    runs, each = len(block.now), 1 + TEMPERS
    weights = row(block.scratch, 0, runs * each * (A - 1))
    peaks = row(block.scratch, A, 2 * WIDEST)
    logs = row(block.scratch, 2 * A + 2, WIDEST)
    for run in range(runs):
        queue_logits(block, block.now[run], row(weights, run, each * (A - 1)))
    half = (len(weights) + 7) // 8 * 4  # two exps in flight hide each other's latency
    first, second = row(block.scratch, 0, half), row(block.scratch, 1, half)
    for i in range(half):
        first[i], second[i] = exp(first[i]), exp(second[i])
    for i in range(runs * each):
        total = 1.0
        for j in range(A - 1):
            total += row(weights, i, A - 1)[j]
        peaks[i] = 1.0 / total
    if LOGS:
        for run in range(runs):
            logs[run] = log(peaks[run * each])
    for run in range(runs):
        index, top, i = block.now[run].row, block.now[run].top, run * each
        spread(row(weights, i, A - 1), top, peaks[i], row(block.pi, index, A))
        if TEMPERS:
            spread(row(weights, i + 1, A - 1), top, peaks[i + 1], row(block.tempered, index, A))
        if LOGS:
            theta, log_pi = row(block.theta, index, A), row(block.log_pi, index, A)
            mask, highest = rows_at(block, run, np.int64(block.now[run].state))[0], theta[top]
            for b in range(A):
                log_pi[b] = select(mask[b], theta[b] - highest + logs[run], 0.0)


def queue_logits(block: Block, now: Any, out: Array) -> None:
    theta, mask = row(block.theta, now.row, A), rows_at(block, 0, np.int64(now.state))[0]
    top, highest = 0, select(mask[0], theta[0], -math.inf)
    for b in range(1, A):
        logit = select(mask[b], theta[b], -math.inf)
        top, highest = select(logit > highest, b, top), max(highest, logit)
    now.top = top
    for j in range(A - 1):
        b = j + (j >= top)
        available = not MASKED or mask[b]
        out[j] = select(available, theta[b] - highest, -math.inf)
        if TEMPERS:
            out[A - 1 + j] = select(available, block.inverse_temperature * out[j], -math.inf)


def spread(weights: Array, top: int, peak: float, out: Array) -> None:
    for j in range(A - 1):
        out[j + (j >= top)] = weights[j] * peak
    out[top] = peak
