"""The softmaxes of a row of theta, which the loop keeps beside it unless the actor has features."""

import math

from offpac.arrays import Array
from offpac.engine.layout import Run
from offpac.engine.slots import AT, LOGS, MASKED, TEMPERS, WIDTH, A
from offpac.jit.intrinsics import select
from offpac.jit.lane_arrays import blank_rows, put
from offpac.numerics.functions import exp, log


def put_logits(run: Run, home: Array, theta: Array, mask: Array) -> None:
    """Write a row of theta into its record, with the softmaxes that the parts read."""
    pi, log_pi, tempered = blank_rows(3, A, WIDTH)
    softmaxes(run, theta, mask, pi, log_pi, tempered)
    put(home, AT.theta, theta)
    put(home, AT.pi, pi)
    if TEMPERS:
        put(home, AT.tempered, tempered)
    if LOGS:
        put(home, AT.log_pi, log_pi)


def softmaxes(
    run: Run, theta: Array, mask: Array, pi: Array, log_pi: Array, tempered: Array
) -> None:
    """Write those of the last three rows that the parts read.

    The largest logit has weight exp(0) = 1, so only the other A - 1 need an exp.
    """
    logits, gaps = blank_rows(2, A, WIDTH)
    for b in range(A):
        logits[b] = select(mask[b], theta[b], -math.inf)
    top, highest = 0, logits[0]
    for b in range(1, A):
        top, highest = select(logits[b] > highest, b, top), max(highest, logits[b])
    for j in range(A - 1):
        gaps[j] = select(j >= top, logits[j + 1], logits[j]) - highest
        pi[j] = exp(gaps[j])
        if TEMPERS:
            heated = run.inverse_temperature * gaps[j]
            tempered[j] = exp(select(MASKED & (gaps[j] == -math.inf), -math.inf, heated))
    peak = normalise(pi, top)
    if TEMPERS:
        normalise(tempered, top)
    if LOGS:
        log_peak = log(peak)
        for b in range(A):
            log_pi[b] = select(mask[b], theta[b] - highest + log_peak, 0.0)


def normalise(weights: Array, top: int) -> float:
    """Turn A - 1 weights, and a weight of 1 that belongs at `top`, into probabilities.

    Returns the probability at `top`.
    """
    total = 1.0
    for j in range(A - 1):
        total += weights[j]
    peak, before = 1.0 / total, 0.0
    weights[A - 1] = 0.0
    for b in range(A):
        own = weights[b]
        weights[b] = select(b == top, 1.0, select(b > top, before, own)) * peak
        before = own
    return peak
