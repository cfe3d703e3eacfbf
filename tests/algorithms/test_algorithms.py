import dataclasses

import pytest

import offpac
from offpac.algorithms.overrides import built_in_parts, describe
from offpac.algorithms.part import Part


def test_the_papers_settings_are_the_defaults():
    settings = describe(offpac.algorithm("kl"))
    schedules = {
        "critic.step_size": (101, 0.501, 1e5),
        "actor.step_size": (100, 0.751, 1e5),
        "regularizer.weight": (0.025, 1 / 16, 1e5),
    }
    for key, values in schedules.items():
        assert tuple(settings[f"{key}.{n}"] for n in ("scale", "exponent", "offset")) == values
    assert (settings["behavior.epsilon"], settings["behavior.inverse_temperature"]) == (0.1, 0.1)


def test_an_algorithm_is_an_immutable_value():
    first, second = (offpac.algorithm("kl", {"behavior.epsilon": 0.2}) for _ in range(2))
    assert first == second != offpac.algorithm("kl")
    assert hash(first) == hash(second)
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.behavior.epsilon = 0.3


def test_a_number_serves_as_a_constant_schedule_and_the_reverse():
    changed = offpac.algorithm("kl", {"actor.step_size": 0.5, "behavior": {"epsilon.exponent": 1}})
    assert changed.actor.step_size.value(1000) == 0.5
    assert changed.behavior.epsilon.value(10) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("sotf", {}, "Did you mean 'soft'"),
        ("kl", {"behaviour.epsilon": 0.1}, "Did you mean 'behavior.epsilon'"),
        ("kl", {"critic.step_size.exponnet": 1}, "Did you mean 'critic.step_size.exponent'"),
        ("kl", {"actor.step_size.scale": -1}, "actor.step_size.scale must be"),
        ("kl", {"actor.step_size": -1}, "actor.step_size must be at least 0"),
        ("kl", {"behavior.epsilon": 1.5}, "behavior.epsilon must be between 0 and 1"),
        ("kl", {"behavior.epsilon": "high"}, "must be a number"),
        ("kl", {"behavior.epsilon": float("nan")}, "finite"),
        ("kl", {"behavior": "fixd"}, "Did you mean 'fixed'"),
        ("soft", {"regularizer": "kl"}, "regularizer must be SoftValues"),
        ("kl", {"regularizer": "soft-values"}, "only supplies a weight"),
    ],
)
def test_bad_settings(name, overrides, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.algorithm(name, overrides)


def test_settings_can_name_every_public_part_but_the_bases():
    bases = {"Behavior", "Critic", "Actor", "ExactActor", "Regularizer", "Schedule"}
    bases |= {"StateCritic", "TraceCritic", "Agent", "Network", "Part"}
    public = [getattr(offpac.parts, name) for name in set(offpac.parts.__all__) - bases]
    assert set(built_in_parts(Part).values()) == {kind for kind in public if issubclass(kind, Part)}
