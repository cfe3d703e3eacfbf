"""`self.rng`: its distributions, its refusals, and the independence of its streams."""

import numpy as np
import pytest
from scipy import special, stats

import offpac
from offpac.engine.runs import Runs
from offpac.engine.steps import advance
from offpac.jit.compiler import Compiled
from offpac.numerics.draws import Rng
from offpac.parts import Critic, Mixture, Replay, Schedule, Setting, Table

NAMES = "uniform", "integers", "normal", "gamma", "beta", "categorical", "dirichlet"
LEVEL = 1e-4  # of each test of a distribution


def fill(which, made, given, out):
    rng = Rng(np.uint64(0x9E3779B97F4A7C15), made)
    for row in out:
        if which == 0:
            row[0] = rng.uniform(given[0], given[1])
        elif which == 1:
            row[0] = rng.integers(given[0], given[1])
        elif which == 2:
            row[0] = rng.normal(given[0], scale=given[1])
        elif which == 3:
            row[0] = rng.gamma(given[0], given[1])
        elif which == 4:
            row[0] = rng.beta(given[0], given[1])
        elif which == 5:
            row[0] = rng.categorical(given) + rng.categorical((True, False))  # a mask will do
        else:
            for index, share in enumerate(rng.dirichlet(given)):
                row[index] = share


@pytest.fixture(scope="module")
def draw():
    compiled = Compiled(fill)

    def draw(name, *given, n=100_000):
        """Compiled draws, of which the first are checked against plain Python's bits."""
        width, given = len(given) if name == "dirichlet" else 1, np.array(given, float)
        fast, plain = np.zeros((n, width)), np.zeros((300, width))
        compiled(NAMES.index(name), np.zeros(1), given, fast)
        with np.errstate(over="ignore"):
            fill(NAMES.index(name), np.zeros(1), given, plain)
        assert np.array_equal(fast[:300], plain)
        return fast.squeeze()

    return draw


def follows(sample, exact):
    """A chi-squared test, with bins far into the tails but wide enough for floats to tell apart."""
    edges = exact.ppf([1e-4, 1e-3, *np.linspace(0.01, 0.99, 50), 1 - 1e-3, 1 - 1e-4])
    edges = edges[(abs(edges) > 1e-300) & (abs(edges - 1) > 1e-12)]
    counts = np.bincount(np.searchsorted(edges, sample), minlength=len(edges) + 1)
    return stats.chisquare(counts, np.diff([0, *exact.cdf(edges), 1]) * len(sample)).pvalue > LEVEL


@pytest.mark.parametrize(
    ("name", "given", "exact"),
    [
        ("uniform", (-1, 3), stats.uniform(-1, 4)),
        ("normal", (1, 2), stats.norm(1, 2)),
        *(("gamma", (a, 2), stats.gamma(a, scale=2)) for a in (1e-3, 0.3, 1, 2.5, 1e6)),
        ("gamma", (1e17, 1), stats.norm(1e17, 1e17**0.5)),
        *(("beta", ab, stats.beta(*ab)) for ab in ((2, 3), (0.5, 4), (1e-3, 2e-3), (1e6, 1e5))),
    ],
)
def test_distributions(draw, name, given, exact):
    assert follows(draw(name, *given), exact)


def test_the_normal_has_its_tails(draw):
    sizes = abs(draw("normal", 0, 1, n=2_000_000))
    tail, chance = sizes[sizes > 3.6], 2 * special.ndtr(-3.6)
    assert stats.binomtest(len(tail), len(sizes), chance).pvalue > LEVEL
    assert stats.kstest(tail, stats.truncnorm(3.6, np.inf).cdf).pvalue > LEVEL


def test_a_dirichlet_has_beta_margins_and_keeps_zeros(draw):
    alpha = np.array([0.01, 0, 0.5, 1, 30])
    shares = draw("dirichlet", *alpha)
    assert np.allclose(shares.sum(1), 1) and not shares[:, 1].any()
    for members in ([0], [2], [3], [4], [2, 3]):
        own = alpha[members].sum()
        assert follows(shares[:, members].sum(1), stats.beta(own, alpha.sum() - own))


@pytest.mark.parametrize("tiny", [1e-5, 1e-300, 5e-324])
def test_a_dirichlet_of_tiny_alphas_picks_a_corner(draw, tiny):
    shares = draw("dirichlet", 0, tiny, 3 * tiny)
    assert np.allclose(shares.sum(1), 1) and not shares[:, 0].any()
    assert stats.binomtest(int((shares[:, 1] > 0.5).sum()), len(shares), 0.25).pvalue > LEVEL


def test_integers_and_categories(draw):
    assert stats.chisquare(np.bincount(draw("integers", -2, 5).astype(int) + 2)).pvalue > LEVEL
    low, count = -(2.0**63) + 2048, 3 * 2.0**62  # where a plain remainder doubles a third
    assert follows(draw("integers", low, low + count), stats.uniform(low, count))
    counts = np.bincount(draw("categorical", 0, 1, 0, 3, 0).astype(int), minlength=5)
    assert not counts[::2].any() and stats.binomtest(counts[1], counts.sum(), 0.25).pvalue > LEVEL


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *(("uniform", (1, 0)), ("integers", (2, 2)), ("integers", (0, 2.5)), ("normal", (0, -1))),
        *(("gamma", (-1, 1)), ("gamma", (np.nan, 1)), ("gamma", (np.inf, 1)), ("beta", (0, 1))),
        *(("dirichlet", (0, 0)), ("dirichlet", (2, -1)), ("categorical", (1, np.nan))),
    ],
)
def test_bad_parameters_name_the_line(draw, name, given):
    with pytest.raises(offpac.InputError, match=rf"^test_draws.py, line \d+: .*\n.*rng.{name}\("):
        draw(name, *given)


def test_sizes_and_arrays_give_a_draw_for_each_entry():
    rng = Rng(np.uint64(1), np.zeros(1))
    with np.errstate(over="ignore"):
        assert len(np.unique(rng.normal(np.zeros(3), np.ones((2, 1))))) == 6
        assert rng.integers(1, size=(2, 3)).tolist() == [[0] * 3] * 2


class Drawing(Critic):
    """Keeps two draws from each of two hooks, for every step and replay."""

    drawn = Table((300, 4))
    count = Table("run")

    def target(self, step):
        self.drawn[int(self.count[0]), 0] = self.rng.uniform()
        self.drawn[int(self.count[0]), 1] = self.rng.uniform()
        return 0.0

    def update(self, step):
        self.drawn[int(self.count[0]), 2] = self.rng.uniform()
        self.drawn[int(self.count[0]), 3] = self.rng.beta(1, 1)
        self.count[0] += 1


class Watching(Mixture):
    drawn = Table((100,))

    def update(self, step):
        self.drawn[step.t - 1] = self.rng.uniform()


def tables_after(changes, seeds, debug):
    recipe = offpac.algorithm("kl", {"critic": Drawing(), "behavior": Watching(), **changes})
    runs = Runs.of(recipe, Setting.of(offpac.load_mdp("chain:3")), seeds, debug=debug)
    advance(runs.block, 37)
    advance(runs.block, 63)
    return runs.visible_tables()


def test_lanes_draw_what_plain_python_does():
    fast, plain = tables_after({}, range(8), debug=False), tables_after({}, [5], debug=True)
    for name in ("critic.drawn", "behavior.drawn"):
        assert plain[name].any() and np.array_equal(fast[name][5], plain[name][0])


def test_seeds_steps_parts_hooks_and_replays_are_independent():
    tables = tables_after({"replay": Replay(updates=2)}, range(4), debug=True)
    drawn = np.dstack([tables["critic.drawn"].reshape(4, 100, 12), tables["behavior.drawn"]])
    assert len(np.unique(drawn)) == drawn.size
    for axis, length in enumerate(drawn.shape):  # between seeds, steps, and calls in a step
        series = np.moveaxis(drawn, axis, 0).reshape(length, -1)
        assert abs(np.corrcoef(series) - np.eye(length)).max() < 5 / np.sqrt(series.shape[1])


def test_only_hooks_with_a_step_can_draw():
    class Jittery(Schedule):
        def value(self, n):
            return self.rng.uniform()

    with pytest.raises(offpac.InputError, match="only in a hook"):
        Drawing().rng.normal()
    with pytest.raises(offpac.InputError, match=r"Jittery: .*only in a hook"):
        offpac.train("chain:3", offpac.algorithm("kl", {"critic.step_size": Jittery()}), 1)
