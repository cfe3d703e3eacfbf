"""Logs as arrays by name, as Minari datasets, and as polars frames."""

import json

import gymnasium
import numpy as np
import pytest

import offpac
from logs.log_reading import counted, refusal, total, values


@pytest.fixture(scope="module")
def log():
    return offpac.make_log("gym:FrozenLake-v1", steps=2000, time_limit=8).drop(
        columns="behavior_probability"
    )


def arrays_of(log):
    return {
        "observations": log.state.to_numpy(np.float32),
        "actions": log.action.astype("category").cat.codes.to_numpy()[:, None],
        "rewards": log.reward.to_numpy(np.float32),
        "terminals": log.terminated.to_numpy(np.float32),
        "timeouts": log.truncated.to_numpy(),
    }


@pytest.mark.parametrize("save", [None, np.savez, np.savez_compressed])
@pytest.mark.parametrize("with_next", [False, True])
def test_arrays_read_as_their_table_does(log, save, with_next, tmp_path):
    source = arrays_of(log) | {"metadata/weights": np.ones((3, 3)), "env": "FrozenLake"}
    if with_next:
        source["next_observations"] = log.next_state.to_numpy()
    if save:
        save(tmp_path / "log.npz", **source)
        source = tmp_path / "log.npz"
    assert values(source) == values(log if with_next else log.drop(columns="next_state"))


def test_observations_of_several_numbers_can_be_binned():
    seen = np.array([[0.1, 0], [1.2, 0], [0.3, 0], [1.4, 0]])
    source = {"obs": seen, "act": [0] * 4, "rewards": [1, 10] * 2, "dones": [0, 1] * 2}
    for more in ({}, {"next_obs": np.roll(seen, -1, 0)}):
        found = values(source | more, columns={"action": "act"}, bins={"obs_0": 1})
        assert found == {"(0 to <1, 0)": 10, "(1 to <2, 0)": 10}
    renamed = {"x" if key == "obs" else key: value for key, value in source.items()}
    assert total(renamed, columns={"state": "x", "action": "act"}) == 10


def test_arrays_that_do_not_fit_or_have_no_role_are_refused(log, tmp_path):
    source = arrays_of(log)
    assert "'episode_ends' has 2" in refusal(source | {"episode_ends": [5, 9]})
    assert "different lengths" in refusal(source | {"rewards": [[1, 2], [3]]})
    assert "the limit is" in refusal(source | {"observations": np.zeros((2000, 40, 40), np.int8)})
    assert "'over' has no role" in refusal(
        {"over" if k == "terminals" else k: v for k, v in source.items()}
    )
    np.savez(tmp_path / "log.npz", infos=np.array([{}] * len(log)), **source)
    assert "log.npz" in refusal(tmp_path / "log.npz")
    assert values(tmp_path / "log.npz", columns={"ignore": "infos"}) == values(source)


def test_an_npz_on_the_command_line(cli, log):
    np.savez("log.npz", **arrays_of(log))
    assert cli("fit log.npz --discount 0.9 --json").json["rows"] > 1500


def test_a_polars_frame(log):
    polars = pytest.importorskip("polars")
    assert counted(polars.from_pandas(log)) == counted(log)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_minari_dataset(tmp_path, monkeypatch, data_format, in_parts):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    space = gymnasium.spaces.Discrete(3)

    def episode(states, rewards, ends):
        seen, last = np.array(states), np.arange(len(rewards)) == len(rewards) - 1
        return EpisodeBuffer(
            observations={"x": seen, "y": 0 * seen} if in_parts else seen,
            actions=np.zeros(len(rewards), int),
            rewards=rewards,
            terminations=last & ends,
            truncations=last & (not ends),
        )

    dataset = minari.create_dataset_from_buffers(
        "toy/walk-v0",
        [episode([0, 1, 2], [1.0, 10.0], True), episode([0, 1], [1.0], False)] * 2,
        observation_space=gymnasium.spaces.Dict(x=space, y=space) if in_parts else space,
        action_space=space,
        data_format=data_format,
    )
    folder = tmp_path / "toy/walk-v0"
    assert total(dataset) == total(folder) == total(folder / "data") == 10
    assert offpac.fit(dataset, discount=0.9).visits.sum() == 6
    facts = json.loads((folder / "data/metadata.json").read_text())
    del facts["action_space"]
    (folder / "data/metadata.json").write_text(json.dumps(facts))
    assert "does not give the spaces" in refusal(folder)
