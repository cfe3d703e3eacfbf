"""The best average reward, for any model.

A run that never ends stays at last in a *loop*: a set of states that some actions never leave (an
end component). The loops are found from the graph alone, so a slow leak is never taken for one.

1. Within each loop every state has the same best gain, found by Howard's policy iteration
   (Puterman 1994, section 8.6) from the optimum at a discount near 1. Whatever h is, that gain is
   at most the greatest r + P h - h of the loop's actions.
2. Which loop to stay in is a problem at discount 1, where stopping in a loop pays its gain.
3. Among the actions that keep the gain, those with a higher r + P h are then preferred.

Where outcomes have durations d, r is r - g d, and the limit in 1 is for each unit of time.
"""

import contextlib
from dataclasses import replace

import numpy as np

from offpac.arrays import Array, checksum
from offpac.exact import bounds, decimals
from offpac.exact.certificate import Certificate, is_within, least_of, rounding_of, settle
from offpac.exact.graphs import greatest_in_each
from offpac.exact.leads import Leads, leads_of, mean_of, rises_of
from offpac.exact.linear import Unsolved, chains_of
from offpac.exact.long_run import NOISE, LongRun, average_solution, beyond, drifts, timing_error
from offpac.exact.loops import Loops, loops_of
from offpac.exact.modified import modified_policy_iteration
from offpac.exact.options import STOP, Task, quick_routes
from offpac.exact.policy_iteration import optimise_task, policy_of
from offpac.exact.solution import Solution
from offpac.exact.undiscounted import ways_out
from offpac.mdp.durations import mean_duration, with_same_values
from offpac.sources.mdp import MDP

_PATIENT = 1 - 2e-6  # a discount near 1 that the iterative methods can still take
_MOST_ROUNDS = 200


def solve_average(mdp: MDP, tolerance: float) -> Solution:
    """A policy with the best gain in every state."""
    first = np.arange(mdp.n_states) * mdp.n_actions + mdp.mask.argmax(1)
    hint = np.where(mdp.mask.any(1), first, STOP)

    def in_floats() -> Certificate:
        run, ceiling = _best_gains(mdp, tolerance)
        hint[:] = _pairs(run.policy)
        errors = np.maximum(run.errors(tolerance), ceiling - run.gain)
        solution = _optimum(mdp, run.policy, run.gain, run.bias, float(errors.max()))
        return Certificate(solution, is_within(errors, run.gain, tolerance))

    def in_decimals(budget: float) -> Solution:
        pair = decimals.optimise(Task.of(mdp, mdp.mask), hint, budget)[0]
        policy = policy_of(pair, mdp.n_actions)
        gain, bias = decimals.evaluate(mdp, policy, budget)
        assert bias is not None
        return _optimum(mdp, policy, gain, bias, rounding_of(mdp, gain))

    return settle(mdp, [in_floats], in_decimals, tolerance)


def _optimum(mdp: MDP, policy: Array, gain: Array, bias: Array, bound: float) -> Solution:
    """No action raises the best gain, and one that seems better than the policy's loses some."""
    better = _ahead(mdp, policy, bias, leads_of(mdp, bias, beyond(mdp, gain)))
    drift = np.where(better, -1, -np.abs(drifts(mdp, gain)))
    return average_solution(mdp, policy, gain, bias, bound, drift)


def _pairs(policy: Array) -> Array:
    return np.where(
        policy.any(1), np.arange(len(policy)) * policy.shape[1] + policy.argmax(1), STOP
    )


def _run(mdp: MDP, pair: Array) -> LongRun:
    return LongRun(mdp, policy_of(pair, mdp.n_actions))


def _patient_pairs(mdp: MDP, allowed: Array) -> Array:
    patient = replace(mdp, average=False, discount=_PATIENT)
    if mdp.duration is not None and mdp.duration.any():  # a first guess, so rough times will do
        rough = np.maximum(mdp.duration / mdp.duration.mean(), 0.01)
        patient = with_same_values(replace(patient, duration=rough))
    quick = (allowed == mdp.mask).all() and modified_policy_iteration(patient, 0.0)
    # It is only as exact as the largest reward allows, which may be a penalty that it never pays.
    if (
        quick
        and patient.reward_bound <= 1e3 * np.abs(patient.expected_reward.flat[quick.pair]).max()
    ):
        return quick.pair
    return optimise_task(Task.of(patient, allowed)).pair


def _best_gains(mdp: MDP, tolerance: float) -> tuple[LongRun, Array]:
    """The best policy that was found, and (S,) gains that none can pass."""
    loops = loops_of(mdp, mdp.mask)
    in_loop = loops.inside.any(1)
    if mdp.mask.any(1).all() and not mdp._ending.any() and np.ptp(loops.label[in_loop]) == 0:
        return _best_within(mdp, Loops(np.zeros_like(loops.label), mdp.mask), tolerance)

    within, ceiling = _best_within(mdp, loops, tolerance)
    unpaid = replace(mdp, reward=np.zeros(len(mdp.reward)), average=False)
    rest = np.where(in_loop | ~mdp.mask.any(1), greatest_in_each(loops.label, within.gain), -np.inf)
    task = Task(unpaid, mdp.mask & ~loops.inside, rest, loops.label)
    found = optimise_task(task, careful=True)
    values, pair = found.values.x, ways_out(mdp, loops.inside, found.pair)

    onward, size = policy_of(pair, mdp.n_actions), np.abs(values).max()
    doubt = np.full(mdp.n_states, np.inf)
    if found.values.eliminated:
        steps = chains_of(unpaid).values(onward, np.ones(mdp.n_states))[0]
        doubt = size * (bounds.elimination_error(mdp, onward) + 1e-300 * steps)
    limits = bounds.headroom(task, found, leads_of(unpaid, values), doubt)
    room = least_of(limits, values, tolerance / 2) + (ceiling - rest)[in_loop].max(initial=0)
    return _best_biases(
        _run(mdp, np.where(pair == STOP, _pairs(within.policy), pair))
    ), values + room


def _ahead(mdp: MDP, policy: Array, bias: Array, leads: Leads) -> Array:
    """(S, A): the actions whose r + P h is higher than the policy's, beyond rounding."""
    (lead, slack), size = leads, np.abs(bias)
    away = mdp.probability * (mdp.terminated | (mdp.next_state != mdp._owners()))
    noise = slack + 1e-15 * mdp._sum_by_pair(away * (size[mdp._owners()] + size[mdp.next_state]))
    now = mean_of(mdp, policy, Leads(lead, noise))
    return np.asarray(lead - noise > (now.lead + now.slack)[:, None])


def _improving(run: LongRun, allowed: Array) -> Array:
    return np.asarray(allowed & _ahead(run.mdp, run.policy, run.bias, run.leads))


def _switched(run: LongRun, better: Array) -> Array:
    best = np.where(better, run.leads.lead, -np.inf).argmax(1)
    return np.where(
        better.any(1), np.arange(len(best)) * better.shape[1] + best, _pairs(run.policy)
    )


def _best_within(mdp: MDP, loops: Loops, tolerance: float) -> tuple[LongRun, Array]:
    """The best policy that stays within each loop, and (S,) gains that none such can pass."""
    pair, seen = _patient_pairs(mdp, loops.inside), set[str]()
    while checksum(pair) not in seen and len(seen) < _MOST_ROUNDS:
        seen.add(checksum(pair))
        run = _run(mdp, pair)
        top = greatest_in_each(loops.label, run.gain)
        behind = run.gain < top - NOISE * np.abs(top)
        if not behind.any():  # a trap that is all but never left has a bias past the largest float
            level = np.sign(run.bias) * np.isinf(run.bias)
            behind = level < greatest_in_each(loops.label, level)
        if behind.any():
            pair = np.where(
                behind, quick_routes(mdp, loops.inside & behind[:, None], ~behind), pair
            )
        else:
            pair = _switched(run, _improving(run, loops.inside))

    def ceiling(leads: Leads) -> Array:
        rate = np.nan_to_num((leads.lead + leads.slack) / mean_duration(mdp), nan=np.inf)
        most = greatest_in_each(loops.label, np.where(loops.inside, rate, 0).max(1))
        return np.asarray(1.001 * most + timing_error(mdp, top))

    leads = leads_of(mdp, run.bias, beyond(mdp, top))
    room = ceiling(leads)
    if not is_within(room, top, tolerance / 2):  # a large bias needs a second word for its digits
        own = mean_of(mdp, run.policy, leads)
        rest = run.until_home(own.lead + 4 * own.slack)
        room = np.fmin(room, ceiling(leads.plus(rises_of(mdp, rest))))
        no_choice = greatest_in_each(loops.label, loops.inside.sum(1)) == 1
        room = np.where(no_choice, np.fmin(room, run.errors(tolerance)), room)
    return run, top + room


def _best_biases(run: LongRun) -> LongRun:
    """Improve the bias, without losing any gain.

    An action that leaks very slowly seems to keep the gain. So each change is tried, and if gain is
    lost, the changes that lie on a cycle are barred.
    """
    mdp, gain = run.mdp, run.gain
    tied = (mdp.mask & (drifts(mdp, gain) == 0)) | (run.policy > 0)
    floor, seen = gain - NOISE * np.abs(gain), {checksum(_pairs(run.policy))}
    with contextlib.suppress(Unsolved):
        pair = _patient_pairs(mdp, tied) if _improving(run, tied).any() else _pairs(run.policy)
        for _ in range(_MOST_ROUNDS):
            if checksum(pair) not in seen:
                seen.add(checksum(pair))
                trial = _run(mdp, pair)
                blamed = ~(trial.gain >= floor) & (pair != _pairs(run.policy))
                cycling = blamed & (np.bincount(trial.label)[trial.label] > 1)
                tied.ravel()[pair[cycling if cycling.any() else blamed]] = False
                run = run if blamed.any() else trial
            pair = _switched(run, _improving(run, tied))
            if checksum(pair) in seen:
                break
    return run
