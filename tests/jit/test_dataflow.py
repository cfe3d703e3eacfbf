"""Following an object through bytecode, against what the code really takes from it."""

import textwrap

import pytest

from offpac.jit.dataflow import Subject, follow

FIELDS = ("t", "pi", "mu", "rho")
HELPERS = """
import collections, functools, math, operator, types

def ratio(x, scale=1): return x.rho * scale
def same(x): return x
def take(x, name="mu"): return getattr(x, name)
def only_named(*, of): return of.mu
def deep(x, n): return deep(x, n - 1) if n else x.rho
def returned(x, n): return returned(x, n - 1).pi if n else x
def wrapped(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords): return function(*args, **keywords)
    return wrapper
def closed(function): return lambda x: function(x)

class Rule:
    def __call__(self, x): return self.of(x)
    def of(self, x): return x.mu
    @staticmethod
    def plain(x): return x.pi
    @classmethod
    def shared(cls, x): return cls.plain(x)

module = types.ModuleType("numpy"); module.inner = types.ModuleType("inner")
module.inner.ratio = ratio
decorated, closure, rule = wrapped(ratio), closed(ratio), Rule()
partial, bound = functools.partial(take, name="pi"), rule.of
RULES, BY_NAME, KEPT, NAME = (ratio, take), {"a": ratio}, [], "rho"
"""
FOLLOWED = [
    ("return step.rho + math.pi", "rho"),
    ("other = step; return other.mu", "mu"),
    ("a, b = step, math; return a.t + b.pi", "t"),
    ("a, b, c, d = 1, math, step, 2; return c.t + b.pi", "t"),
    ("x = step.t; step = math; return step.pi", "t"),
    ("return (step if math.e else math).pi", "pi"),
    ("return (None or step).pi", "pi"),
    ("x = math\nfor _ in range(2):\n    y = x.pi\n    x = step", "pi"),
    ("return ratio(step)", "rho"),
    ("return ratio(scale=step.t, x=step)", "t rho"),
    ("return only_named(of=step)", "mu"),
    ("return same(step).pi + same(math).e", "pi"),
    ("return getattr(step, 'rho')", "rho"),
    ("return getattr(step, NAME, 0)", "rho"),
    ("return take(step) + take(step, 't')", "mu t"),
    ("return deep(step, 3)", "rho"),
    ("return module.inner.ratio(step)", "rho"),
    ("return decorated(step)", "rho"),
    ("return closure(step)", "rho"),
    ("return partial(step)", "pi"),
    ("return rule(step) + bound(step)", "mu"),
    ("return Rule.shared(step) + rule.plain(step)", "pi"),
    ("return RULES[1](step)", "mu"),
    ("return step[1] + step[-1]", "pi rho"),
    ("return sum(step[1:3])", "pi mu"),
    ("t, pi, mu, rho = step; return mu", "mu"),
    ("t, *_, rho = step; return rho", "rho"),
    ("t, *rest = step; return rest[1]", "mu"),
    ("return (lambda t, pi, mu, rho: pi * 2)(*step)", "pi"),
    ("pair = (step, math); return pair[0].t + pair[1].pi", "t"),
    ("def inner(): return step.mu\nreturn inner()", "mu"),
    ("def inner(): return late.mu\nlate = step\nreturn inner()", "mu"),
    ("return max(range(2), key=lambda b: step.pi * b)", "pi"),
    ("return sum(step.pi for _ in range(2)) + sum([step.mu for _ in range(2)])", "pi mu"),
    ("try:\n    x = step\n    1 / 0\nexcept ZeroDivisionError:\n    return x.mu", "mu"),
    ("with memoryview(b''):\n    return step.t", "t"),
    ("assert step is not None and len(step), 'no'\nreturn f'{step.t:g}'", "t"),
    ("while (x := step).t < 0: pass\nreturn 0 < x.mu < 9", "t mu"),
]
LOST = [
    "return getattr(step, 'r' + NAME[1:])",
    "return step[math.floor(1.5)]",
    "return [step][0].rho",
    "return {'a': step}['a'].rho",
    "KEPT.append(step)",
    "rule.kept = step",
    "global NAME; NAME = step",
    "global ratio; ratio = take; return ratio(step)",
    "return BY_NAME['a'](step)",
    "return operator.attrgetter('rho')(step)",
    "return step._asdict()['rho']",
    "return step.__getattribute__('rho')",
    "return sum(step)",
    "for x in step: pass",
    "return eval('step.rho')",
    "return locals()['step'].rho",
    "return next(step for _ in range(1)).rho",
    "return list(map(lambda _: step, [1]))[0].rho",
    "return returned(step, 1)",
    "x = step\nfor _ in range(3): x = (x,)",
    "match step:\n    case (t, pi, mu, rho): return rho",
    "class Inner:\n    rho = step.rho",
    "from operator import attrgetter as get\nreturn get('mu')(step)",
]


def followed(body):
    scope, step = {}, Subject(FIELDS)
    exec(f"{HELPERS}\ndef hook(step):\n{textwrap.indent(body, '    ')}", scope)
    follow(scope["hook"], step)
    return step


@pytest.mark.parametrize(("body", "names"), FOLLOWED)
def test_exactly_what_is_read_is_found(body, names):
    step = followed(body)
    assert (step.read, step.lost) == (set(names.split()), None)


@pytest.mark.parametrize("body", LOST)
def test_what_cannot_be_followed_is_lost_at_a_line(body):
    assert followed(body).lost.startswith("<string>, line ")


@pytest.mark.parametrize("body", ["print(step)", "return f'{step!r}'", "breakpoint()"])
def test_showing_an_object_does_not_lose_it(body):
    step = followed(body)
    assert step.shown and not step.lost
