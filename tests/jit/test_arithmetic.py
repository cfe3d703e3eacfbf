"""Users' code has Python's arithmetic: compiled, in lanes and as plain Python."""

import ast
import contextlib
import logging
import math
import random

import numpy as np
import pytest

import offpac
from offpac.errors import InputError
from offpac.jit.compiler import Compiled
from offpac.jit.lane_struct import Field, LaneStruct
from offpac.jit.lanewise import lanewise
from offpac.jit.plain import as_plain_python

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
VALUES = {
    "i": ("int64", [0, 1, -1, 2, -7, 40, 64, 6209, 2**31, 2**62, -(2**63), 2**63 - 1]),
    "j": ("int64", [0, 1, -1, 2, 3, -3, 5, 63, 70]),
    "b": ("bool", [False, True]),
    "c": ("bool", [False, True]),
    "s": ("int8", [0, -128, 127, 100, -3]),
    "u": ("uint8", [0, 1, 200, 255]),
    "w": ("uint64", [0, 3, 2**40, 2**64 - 1]),
    "x": ("float64", [0.0, 0.5, -2.5, 2.675, 1.5, 1e19, 1e300, math.inf, math.nan]),
    "f": ("float32", [0.1, -3.5, 3e38]),
}
FORMS = [
    *(f"({{}} {symbol} {{}})" for symbol in ("+", "-", "*", "/", "//", "%", "<", "==")),
    *("-{}", "abs({})", "int({})", "min({}, {})", "max({}, {})", "math.floor({})", "(not {})"),
    *("math.ceil({})", "({}) ** 2", "({}) ** 5", "({}) ** -1"),
]
IN_LANES = [
    *("i ** -1", "2 ** -j", "i ** 5", "b + c", "b - c", "-b", "b * c", "s * s", "u - 1", "w - 1"),
    *("i + j", "i - j", "i * j", "i // j", "i % j", "i / j", "x / j", "j ** j", "i ** -j", "-i"),
    *("i << j", "i >> j", "1 << u", "b << j", "u >> j", "~u", "~s", "s & u", "w ^ j", "b | c"),
    *("(x > 0) + (f > 0)", "f * f", "f == 0.1", "w > j", "w * 0.5", "abs(s)", "int(x)", "int(u)"),
    *("min(x, f)", "max(f, x, j)", "math.floor(i) % 10", "math.ceil(x)", "np.abs(s)", "x // 2"),
]
ALONE = [
    *("round(x)", "round(i) % 10", "round(x, 2)", "round(x * 10, -1)", "round(f, ndigits=j % 9)"),
    *("math.trunc(x)", "divmod(i, j)[0]", "divmod(s, u)[1]", "pow(2, -j)", "np.power(i, -1)"),
    *("np.power(s, 3)", "sum([i, i]) % 7", "sum([u, u])", "sum([b, c])", "math.exp(f)"),
    *("[k * i for k in (1, 2)][1]", "(lambda k: k * k)(i)", "twice(lambda k: k * k, u)"),
]


def twice(function, value):
    return function(function(value))


def family(count, seed=0):
    generator = random.Random(seed)

    def expression(depth):
        if not depth:
            return generator.choice([*VALUES, "2"] if generator.random() < 0.3 else [*VALUES])
        form = generator.choice(FORMS)
        return form.format(expression(depth - 1), expression(generator.randrange(depth)))

    return [expression(2) for _ in range(count)]


def function_of(arguments, bodies, name="mine"):
    """One function for them all, which compiles far sooner than one each. It has no source."""
    lines = [f"def {name}(which, {arguments}):"]
    lines += [f"    if which == {k}:\n        {body}" for k, body in enumerate(bodies)]
    lines.append("    return 0.0")
    scope = {"__name__": "mine", "math": math, "np": np, "twice": twice}
    exec(compile("\n".join(lines), "rule.py", "exec"), scope)
    return scope[name]


def samples(count=40, seed=1):
    generator = random.Random(seed)
    return [
        {name: np.dtype(kind).type(generator.choice(some)) for name, (kind, some) in VALUES.items()}
        for _ in range(count)
    ]


class Python:
    """An expression's value for Python's own numbers, and whether 64 bits are enough for it."""

    def __init__(self, expression, sample):
        scope = {name: value.item() for name, value in sample.items()}
        numpy = type("np", (), {"power": pow, "abs": abs})
        self.scope = scope | {"math": math, "np": numpy, "twice": twice}
        self.error = self.value = None
        try:
            self.value = float(eval(expression, self.scope))
        except (ArithmeticError, ValueError) as error:
            self.error = error
        self.is_small = all(
            abs(value) < 2**53 for value in self._parts(expression) if isinstance(value, int)
        )

    def _parts(self, expression):
        for node in ast.walk(ast.parse(expression)):
            if isinstance(node, ast.expr):
                with contextlib.suppress(Exception):
                    yield eval(ast.unparse(node), self.scope)

    @property
    def is_refused(self):
        """A float that Python will not compute is an infinity or NaN instead."""
        said = str(self.error)
        return "integer" in said or "shift" in said


def outcome(function, *arguments, refusals=InputError):
    try:
        return function(*arguments)
    except refusals as error:
        return str(error)


def in_lanes(hook):
    def everywhere(struct, which):
        run = struct[0]
        given = which, run.i, run.j, run.b, run.c, run.s, run.u, run.w, run.x, run.f
        run.result = lanewise(4, hook, given, True, 0.0)

    fields = {name: Field(kind) for name, (kind, _) in VALUES.items()} | {"result": Field()}
    struct, kernel = LaneStruct(fields, 1, 4), Compiled(everywhere)

    def call(which, *values):
        struct.fill(slice(0, 4), {name: [1] for name in VALUES})
        struct.fill(slice(2, 3), dict(zip(VALUES, values, strict=True)))
        kernel(struct, which)
        return struct.read("result", slice(2, 3))[0]

    return call


def same(left, right):
    return left == pytest.approx(right, rel=1e-13, abs=1e-300, nan_ok=True)


def compare(expressions):
    hook = function_of(", ".join(VALUES), [f"return float({e})" for e in expressions])
    compiled, plain, answered = Compiled(hook), as_plain_python(hook), 0
    for which, expression in enumerate(expressions):
        for sample in samples():
            python, case = Python(expression, sample), (expression, sample)
            fast = outcome(compiled, which, *sample.values())
            slow = outcome(plain, which, *sample.values(), refusals=(ArithmeticError, ValueError))
            if python.error is None:
                assert same(slow, python.value), case
            elif python.is_refused:
                assert isinstance(slow, str), case
            if isinstance(fast, str):
                assert fast.startswith(f"rule.py, line {2 * which + 3}: "), (fast, case)
                excused = "negative power" in fast or "lambda" in expression
                assert python.error or not python.is_small or excused, case
            else:
                assert same(fast, slow), case
                answered += 1
    return answered / len(expressions) / len(samples())


def test_numbers_of_every_type_give_pythons_result_or_are_refused():
    assert compare(IN_LANES + ALONE + family(40)) > 0.8


def test_lanes_give_and_refuse_what_one_run_does(caplog, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    hook = function_of(", ".join(VALUES), [f"return float({e})" for e in IN_LANES])
    wide, alone = in_lanes(hook), Compiled(hook)
    with caplog.at_level(logging.DEBUG, "offpac"):
        for which, expression in enumerate(IN_LANES):
            for sample in samples():
                both = [str(outcome(run, which, *sample.values())) for run in (wide, alone)]
                assert both[0] == both[1], (expression, sample)
    assert "lane by lane" not in caplog.text


def test_a_lane_that_is_not_asked_cannot_raise():
    hook = function_of("n", ["return 1 / n"])

    def some(struct):
        run = struct[0]
        run.result = lanewise(4, hook, (0, run.n), run.asked, 0.0)

    struct = LaneStruct({"n": Field("int64"), "asked": Field("bool"), "result": Field()}, 1, 4)
    kernel, lanes = Compiled(some), slice(0, 4)
    struct.fill(lanes, {"n": [1, 0, 4, 0], "asked": [True, False, True, False]})
    kernel(struct)
    assert struct.read("result", lanes)[::2].tolist() == [1, 0.25]
    struct.fill(lanes, {"asked": True})
    with pytest.raises(InputError, match="line 3: A number is divided by the integer 0"):
        kernel(struct)


# Statements on the arrays small = uint8 [200, 3], counts = [3, 2**40] and flags = [True, True].
ON_ARRAYS = {
    "out[0] = small[0] + small[0]; out[1] = flags[0] + flags[1]": [400, 2],
    "for n in small: out[0] += n * n": [40009, 0],
    "out[:] = small * small - 10": [39990, -1],
    "out[:] = (flags + flags) * 1.0 + ~flags": [1, 1],
    "out[:] = (counts - 2) ** -1": [1, 1 / (2**40 - 2)],
    "out[:] = small / (small - 3)": [200 / 197, math.inf],
    "small[0] += 55; small[1] = 7.9; out[:] = small": [255, 7],
    "small += 55; out[:] = small": [255, 58],
    "out[0] = sum(small) + sum(small, 100)": [506, 0],
    "out[0] = max(small) * 2; out[1] = small.argmax() - 1": [400, -1],
    "out[0] = float('inf'); out[1] = len([1] + [2] * 2)": [math.inf, 3],
    "out[0] = math.log(out[1]); out[1] = math.exp(1000)": [-math.inf, math.inf],
    "out[:] = np.sqrt(small)": [math.sqrt(200), math.sqrt(3)],
    "small[0] += 56": "does not fit in uint8",
    "small[1] = -1": "does not fit in uint8",
    "small += 56": "does not fit in uint8",
    "small[:] = counts": "does not fit in uint8",
    "out[0] = np.int8(small[0] + 0)": "does not fit in int8",
    "counts[0] = math.nan": "made an integer",
    "out[:] = counts * counts": "more than 64 bits",
    "out[:] = counts // (small - 3)": "divided by the integer 0",
}


def test_arrays_of_integers_never_wrap():
    hook = function_of("small, counts, flags, out", ON_ARRAYS)
    compiled, plain = Compiled(hook), as_plain_python(hook)
    for which, (statement, wanted) in enumerate(ON_ARRAYS.items()):
        for run, errors in ((compiled, InputError), (plain, (ArithmeticError, ValueError))):
            arrays = np.array([200, 3], np.uint8), np.array([3, 2**40]), np.ones(2, bool)
            said = outcome(run, which, *arrays, out := np.zeros(2), refusals=errors)
            if isinstance(wanted, str):
                assert isinstance(said, str) and (wanted in said or run is plain), statement
            else:
                assert out.tolist() == wanted, (statement, said)


@pytest.mark.parametrize("prepare", [Compiled, as_plain_python])
def test_inverting_a_flag_is_refused(prepare):
    with pytest.raises(InputError, match="Write `not`"):
        prepare(function_of("flags", ["return float(~flags[0])"]))(0, np.ones(1, bool))


calls = 0


def test_plain_python_keeps_its_globals_closures_and_errors():
    flags = np.ones(2, bool)

    def count(depth=2, *, step=1):
        global calls
        nonlocal flags
        calls, flags = calls + step, flags.copy()
        try:
            return flags[0] + flags[1] + (count(depth - 1) if depth else 1 // depth)
        except ZeroDivisionError:
            return np.add.reduce(np.zeros(2, int)) + sum(flag + flag for flag in flags)

    first = flags
    assert (as_plain_python(count)(), calls) == (8, 3)
    assert flags is not first


def halved(times):
    return 2**-times


class Recording(offpac.parts.ExpectedSarsa):
    seen = offpac.parts.Table(4)
    power: int = 1

    def flags(self, step):
        return step.mask[0] + step.mask[1]

    def update(self, step):
        self.seen[0] += step.pair_visits**-1 * step.pair_visits
        self.seen[1] += halved(step.episode_step)
        self.seen[2] = step.t**self.power
        self.seen[3] = self.flags(step) + ((step.pi[0] > 0) + (step.pi[1] > 0))


def recorded(steps, power, **options):
    algorithm = offpac.algorithm("kl", {"critic": Recording(power=power)})
    metrics = {str(k): lambda tables, k=k: tables.own["critic.seen"][k] for k in range(4)}
    result = offpac.train("garnet:6,actions=2", algorithm, steps, metrics=metrics, **options)
    return np.array([result.series[name][:, -1] for name in metrics]).T


@pytest.mark.parametrize("options", [{"seeds": 4}, {"seeds": 1, "debug": True}])
def test_a_hook_with_its_helpers_and_methods(options):
    np.testing.assert_allclose(recorded(6000, 5, **options) / [6000, 2, 6000**5, 4], 1)
    if "debug" in options:
        assert recorded(100, 10, **options)[0, 2] == 1e20
    else:
        with pytest.raises(InputError, match=r"^test_arithmetic.py, line \d+: .* 64 bits"):
            recorded(100, 10, **options)


@pytest.mark.parametrize("debug", [False, True])
def test_stochastic_approximation(debug):
    def operator(theta, w, y, out):
        out[0] = 2 ** -(y + 1) + ((theta[0] < 9) + (theta[0] < 9))

    def chain(theta, y, out):
        out[0] = 1.0

    def drift(theta, w, y, t, out):
        out[0] = 0.0

    tracking = offpac.stochastic_approximation(
        operator,
        chain,
        drift,
        n_states=1,
        w=0,
        theta=0,
        step_size=1,
        drift_size=0,
        steps=2,
        seeds=1,
        debug=debug,
    )
    assert tracking.w[0, -1, 0] == 2.5
