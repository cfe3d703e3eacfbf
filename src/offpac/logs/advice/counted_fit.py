"""`fit`, in the model that is counted from a log."""

import numpy as np

from offpac.algorithms.agent import Agent
from offpac.algorithms.algorithm import Algorithm
from offpac.arrays import average
from offpac.errors import warn
from offpac.exact.certificate import name_states
from offpac.exact.evaluation import policy_values
from offpac.exact.returns import optimum_of
from offpac.logs.advice.counts import CountedLog
from offpac.logs.advice.fitted import Fit
from offpac.logs.advice.gain import chosen_gain, worth_of
from offpac.logs.advice.improvement import CountedOptimum, Learned, Method
from offpac.logs.advice.replay import replay_until_settled, require_fit_for_logs
from offpac.logs.advice.staged import staged
from offpac.logs.reading.transitions import Transitions, start_of
from offpac.mdp.model import Start
from offpac.numerics.blas import one_blas_thread
from offpac.rules.from_table import rule_of_table


def counted_fit(
    transitions: Transitions,
    recipe: Method | Algorithm | Agent,
    discount: float,
    start: Start,
    seed: int,
) -> Fit:
    """`fit`, for a log whose states are counted."""
    with one_blas_thread():
        result, shortfall = _fit(transitions, recipe, discount, start, seed)
    _warn_if_unsettled(result, shortfall)
    return result


def _learn(recipe: Method | Algorithm | Agent, counted: CountedLog, seed: int) -> Learned:
    if isinstance(recipe, Method):
        return recipe.learn(counted)
    require_fit_for_logs(recipe, counted.log)
    return replay_until_settled(counted.plain.wary_log, counted.plain.wary_mdp, recipe, seed)


def _fit(
    log: Transitions,
    recipe: Method | Algorithm | Agent,
    discount: float,
    start: Start,
    seed: int,
) -> tuple[Fit, float]:
    columns, (log, start) = tuple(log.headers.get("state", ())), staged(log, start)
    counted = CountedLog(log, discount, start).weighted()
    learned, plain = _learn(recipe, counted, seed), counted.plain.counts
    policy = counted.admitted(np.where(learned.policy < 1e-12, 0.0, learned.policy))
    acting = counted.under(policy)
    counts, mdp = acting.counts, acting.wary_mdp
    # Replay heads for the counted optimum, so it is flattered as that is.
    gain, basis = chosen_gain(
        counted, recipe if isinstance(recipe, Method) else CountedOptimum(), policy, seed
    )
    basis += (
        " All this assumes that the log shows all that affected both the logged choices and "
        "their outcomes."
    )
    if start is None:
        basis += f" Totals start from {start_of(log)[1]}."
    values, q = policy_values(mdp, policy)
    worth, thin_share = worth_of(counts, policy)
    result = Fit(
        mdp=mdp,
        policy=policy,
        advice=rule_of_table(
            mdp.states,
            columns,
            mdp.actions,
            policy,
            counts.logged,
            plain.rows,
            staged=log.horizon is not None,
            binned=log.bins,
        ),
        logged_policy=plain.logged,
        overlap=counted.overlap,
        gain=gain,
        worth=worth,
        thin_share=thin_share,
        logged_return=plain.expected_return(plain.logged),
        values=values,
        q=np.where(mdp.mask, q, -np.inf),
        visits=plain.rows.astype(np.int64),
        bins=log.bins,
        state_columns=log.state_columns,
        expected_return=float(average(mdp.start, values)),
        basis=basis,
        passes=learned.passes,
        settled=learned.settled,
        algorithm=recipe.name,
        settings=learned.settings,
    )
    return result, learned.shortfall


def _warn_if_unsettled(result: Fit, shortfall: float) -> None:
    if not result.settled or shortfall > 0.01:
        worst = np.nan_to_num(optimum_of(result.mdp).values - result.values, posinf=np.inf)
        warn(
            f"After {result.passes:,} passes the policy has {'' if result.settled else 'not '}"
            f"settled, {worst.max():.3g} below the counted model's optimum in the state "
            f"{name_states(result.mdp, np.arange(len(worst)) == worst.argmax())}. "
            "offpac.solve(MDP.from_log(...)) gives that optimum's policy."
        )
