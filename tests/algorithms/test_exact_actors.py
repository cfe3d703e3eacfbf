"""Exact actors of the user's, with tables, schedules and actions of probability 0."""

import numpy as np
import pytest

import offpac
from helpers import random_mdp
from offpac import parts

MDP = random_mdp(0, 4, 3, masked=True)


def trained(actor, steps=5, **more):
    return offpac.train(MDP, offpac.Algorithm(actor=actor), steps, 3, **more)


class Momentum(parts.ExactActor):
    friction: float | parts.Schedule = parts.Decay(scale=0.9, exponent=0.5)
    velocity = parts.Table("pair")
    calls = parts.Table("run")

    def exact_direction(self, tables):
        self.calls[0] += 1
        self.velocity[:] *= self.friction
        self.velocity[:] += tables.occupancy[..., None] * tables.policy * tables.advantage
        return self.velocity


def test_tables_and_schedules_follow_the_equations_in_each_run():
    found = trained(Momentum(step_size=0.5), snapshots=True).snapshots
    assert (found["actor.calls"][:, -1] == 5).all()
    for theta, last in zip(found["theta"][:, 0], found["theta"][:, -1], strict=True):
        velocity = 0
        for t in range(1, 6):
            velocity = 0.9 / t**0.5 * velocity + offpac.gradient(MDP, theta)
            theta = theta + 0.5 * velocity
        np.testing.assert_allclose(last, theta, atol=1e-12)


def test_cells_that_share_a_block_keep_their_own_tables():
    content = {"mdp": MDP, "algorithm": offpac.Algorithm(actor=Momentum()), "steps": 5, "seeds": 3}
    results = offpac.sweep(content | {"grid": {"actor.step_size": [0.1, 0.5]}})
    np.testing.assert_array_equal(results[1].theta, trained(Momentum(step_size=0.5)).theta)


def test_a_refresh_fills_its_table():
    class Stale(parts.ExactActor):
        interval: int = 3
        seen = parts.Table("pair")

        def refresh(self, tables):
            return {"seen": tables.advantage}

        def exact_direction(self, tables):
            return self.seen

    result = trained(Stale(step_size=1), 3, theta=0)
    uniform = offpac.evaluate(MDP, MDP.mask / MDP.mask.sum(1, keepdims=True))
    wanted = 3 * (uniform.q - uniform.values[:, None])
    assert result.theta[0][MDP.mask] == pytest.approx(wanted[MDP.mask])


class PolicyIteration(parts.ExactActor):
    step_size: float = 1.0

    def exact_direction(self, tables):
        q = np.where(tables.mdp.mask, tables.exact_q, -np.inf)
        return np.log(q == q.max(-1, keepdims=True)) - tables.theta


def test_an_action_may_get_probability_zero_and_come_back():
    result = trained(PolicyIteration(), 8, theta=50.0 * (offpac.solve(MDP).policy == 0))
    assert not result.diverged and (result.policies == offpac.solve(MDP).policy).all()


class Entropic(parts.ExactActor):
    def exact_direction(self, tables):
        return tables.policy * (tables.advantage - np.log(tables.policy + ~tables.mdp.mask))


class Assigning(Momentum):
    def exact_direction(self, tables):
        self.velocity += 1


class Forgetful(parts.ExactActor):
    def exact_direction(self, tables):
        return None


class Hooked(Forgetful):
    def update(self, step):
        pass


@pytest.mark.parametrize(
    ("actor", "message"),
    [
        (Entropic(step_size=1e6), "gave nan at step 2, in the state .* probability is 0"),
        (PolicyIteration(features="random:2"), "cannot get probability 0"),
        (Assigning(), "write into that"),
        (Forgetful(), "returned None"),
        (Hooked(), "nothing calls its 'update'"),
    ],
)
def test_what_cannot_work_says_why(actor, message):
    with pytest.raises(offpac.InputError, match=message):
        trained(actor)


def test_an_actor_that_explodes_still_diverges():
    class Exploding(parts.ExactActor):
        def exact_direction(self, tables):
            return tables.theta

    assert len(trained(Exploding(step_size=1e20), 20).diverged) == 3
