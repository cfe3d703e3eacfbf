"""What the fingerprints of saved work and of compiled code depend on."""

import linecache

import pytest

from offpac.jit.dependencies import Dependencies
from offpac.store.fingerprint import Fingerprint

CODE = """
import dataclasses, enum, functools, math, re, types, typing
import numpy as np
import pandas as pd
from offpac.parts import Critic

SCALE, TABLE = 2.0, np.arange(3000.0)
FRAME, PATTERN = pd.DataFrame({"a": [1.5]}), re.compile("a+")
RANDOM = np.random.default_rng(11)
config = types.ModuleType("config")
config.rate, config.unused = 0.25, 7
FIRST, SECOND = lambda x: x + 1, lambda x: x - 1

class Mode(enum.Enum):
    FAST = 10

class Point(typing.NamedTuple):
    x: float = 0.75

@dataclasses.dataclass
class Box:
    size: int = 4
    def __getitem__(self, index):
        return index * 6

def adder(n):
    return lambda x: x + n

add = adder(3)

@functools.cache
def cached(x):
    return x * 8

def rate_in(module):
    return module.rate

def helper(x, power=2):
    return math.tanh(SCALE * x) ** power + TABLE[0] + add(x) + FIRST(x) + cached(x)

class Mine(Critic):
    def target(self, step):
        more = FRAME, PATTERN, RANDOM, Mode.FAST, Point(), Box()[1], rate_in(config)
        return helper(step.reward) + len([item for item in more])
"""


def digest_of(text, path=None, name="mine"):
    if path:
        path.write_text(text)
        linecache.clearcache()
    scope = {"__name__": name}
    exec(compile(text, str(path or "<no source>"), "exec"), scope)
    return Fingerprint(scope["Mine"]()).digest


EDITS = [
    ("(self, step):\n", '(self, step):\n        """Documented."""\n', False),
    ("class Mine(Critic):\n", 'class Mine(Critic):\n    """Documented."""\n', False),
    (
        "def helper(x, power=2):",
        "# Why.\n\ndef helper(\n  x: float, power=2\n):  # How.",
        False,
    ),
    ("0.25, 7", "0.25, 8", False),
    ("def rate_in", "def unrelated(): pass\ndef rate_in", False),
    ("= 2.0,", "= 2.5,", True),
    ("np.arange(3000.0)", "np.arange(3000.0); TABLE[1500] = 0", True),
    ("power=2", "power=3", True),
    ("tanh", "sinh", True),
    ("step.reward", "step.rho", True),
    ("adder(3)", "adder(4)", True),
    ("x * 8", "x * 9", True),
    ("0.25, 7", "0.5, 7", True),
    ("FIRST, SECOND", "SECOND, FIRST", True),
    ("[1.5]", "[2.5]", True),
    ('"a+"', '"b+"', True),
    ("rng(11)", "rng(12)", True),
    ("FAST = 10", "FAST = 11", True),
    ("0.75", "0.5", True),
    ("int = 4", "int = 5", True),
    ("index * 6", "index * 7", True),
]


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(("old", "new", "matters"), EDITS)
def test_users_code_counts_by_what_it_does(tmp_path, has_source, old, new, matters):
    assert old in CODE
    one, other = (tmp_path / "one.py", tmp_path / "other.py") if has_source else (None, None)
    changed = digest_of(CODE.replace(old, new), other, "moved") != digest_of(CODE, one)
    assert changed == matters


def test_users_code_with_source_has_one_digest_in_every_python(tmp_path):
    text = CODE.replace("FRAME, PATTERN, RANDOM, ", "")  # libraries' objects follow their versions
    assert digest_of(text, tmp_path / "mine.py") == "941e16c3102633b297b61e6e"


def test_a_file_edited_after_its_import_does_not_speak_for_the_running_code(tmp_path):
    path, edited = tmp_path / "mine.py", CODE.replace("x * 8", "x * 5")
    path.write_text(edited)
    scope = {"__name__": "mine"}
    exec(compile(CODE, str(path), "exec"), scope)
    assert Fingerprint(scope["Mine"]()).digest != digest_of(edited, path)


def dependencies_of(text):
    scope = {"__name__": "mine"}
    text = text.replace("rate_in(config)", "config.rate")  # compiled code cannot pass a module
    exec(compile(text, "mine.py", "exec"), scope)
    return Dependencies(scope["Mine"].target)


@pytest.mark.parametrize(("old", "new"), [edit[:2] for edit in EDITS if edit[2]])
def test_every_edit_that_matters_renames_compiled_code(old, new):
    first, again, edited = map(dependencies_of, (CODE, CODE, CODE.replace(old, new)))
    assert first.stable and first.digest == again.digest != edited.digest


@pytest.mark.parametrize(
    ("imports", "draw", "is_global"),
    [
        ("import numpy as np", "np.random.rand()", True),
        ("from numpy.random import rand", "rand()", True),
        ("from numpy import random", "random.rand()", True),
        ("import numpy as np; rng = np.random.default_rng()", "rng.normal()", True),
        ("import random", "random.random()", True),
        ("from random import gauss", "gauss()", True),
        ("from random import random", "random()", True),
        ("import numpy as np", "np.exp(self.random(step, 0))", False),
    ],
)
def test_randomness_that_no_seed_controls_is_seen(imports, draw, is_global):
    found = dependencies_of(f"{imports}\nclass Mine:\n def target(self, step): return {draw}")
    assert found.uses_global_randomness == is_global


def test_code_that_holds_what_cannot_be_read_equals_no_other():
    text = "import threading\nheld = threading.Lock()\nclass Mine:\n def target(self): return held"
    first, again = dependencies_of(text), dependencies_of(text)
    assert not first.stable and first.digest != again.digest
