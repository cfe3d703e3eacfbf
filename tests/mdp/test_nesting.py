"""Input that is nested absurdly deep is refused by name."""

import functools

import pytest

import offpac

KEY = ".".join(["a"] * 3000)


@pytest.mark.parametrize(
    "line",
    [
        f"set.{KEY} = 1",
        f"[grid.{KEY}]",
        f"[[variants.{KEY}]]",
        f'set."critic.{KEY}" = 1',
        f"options = {{ b = 1, {KEY} = 1 }}",
        " . ".join(['"a"'] * 200_000) + " = 1",
        "options." + "a." * 40 + "a = 1",
        "theta = " + "[" * 3000 + "]" * 3000,
        "theta = " + "[" * 100 + "]" * 100,
        "set = " + "{a = " * 3000 + "1" + "}" * 3000,
    ],
    ids=lambda line: line[:20],
)
def test_a_deep_experiment_file(line, tmp_path):
    (tmp_path / "e.toml").write_text(f'mdp = "chain:3"\n{line}')
    with pytest.raises(offpac.InputError, match="nested more than 32 deep") as caught:
        offpac.sweep(tmp_path / "e.toml")
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("wrap", [lambda x: {"a": x}, lambda x: [x, x], lambda x: ({"a": [x]},)])
@pytest.mark.parametrize("key", ["set", "grid", "theta", "variants"])
def test_a_deep_dict(key, wrap):
    deep = functools.reduce(lambda inner, _: wrap(inner), range(3000), 1)
    with pytest.raises(offpac.InputError, match=f"'{key}' is nested more than 32 deep"):
        offpac.sweep({"mdp": "chain:3", key: deep})


@pytest.mark.parametrize(
    "command",
    [
        "solve chain:states=",
        "solve gym:FrozenLake-v1,desc=",
        "train chain:3 --set behavior.policy=",
    ],
)
@pytest.mark.parametrize("depth", [100, 100_000])
def test_deep_option_text(command, depth, cli):
    printed = cli(command + "[" * depth + "]" * depth)
    assert printed.status == 2 and "nested more than 32 deep" in printed.err
