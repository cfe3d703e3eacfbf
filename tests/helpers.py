"""Models and independent calculations that several test files use."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import offpac

DATA = Path(__file__).parent / "data"
ROOT = Path(__file__).parent.parent


def random_arrays(seed, n_states=5, n_actions=2, masked=False, episodic=False):
    """P, R, mask and terminated, with about half of the transitions impossible."""
    rng = np.random.default_rng(seed)
    shape = n_states, n_actions, n_states
    P = rng.random(shape) * (rng.random(shape) < 0.5)
    P[np.arange(n_states), :, (np.arange(n_states) + 1) % n_states] += 0.1
    mask = rng.random(shape[:2]) < (0.7 if masked else 2)
    mask[np.arange(n_states), rng.integers(n_actions, size=n_states)] = True
    ends = rng.random(shape) < (0.25 if episodic else 0)
    return P / P.sum(-1, keepdims=True), rng.normal(size=shape), mask, ends


def random_mdp(seed, n_states=5, n_actions=2, discount=0.9, masked=False, episodic=False):
    P, R, mask, ends = random_arrays(seed, n_states, n_actions, masked, episodic)
    return offpac.MDP.from_arrays(P, R, discount, mask=mask, terminated=ends)


def random_policy(mdp, seed=0):
    weights = np.exp(np.random.default_rng(seed).normal(size=mdp.mask.shape)) * mdp.mask
    return weights / np.maximum(weights.sum(1, keepdims=True), 1e-300)


def dense(mdp):
    """Pr(s' and not terminated) as (S, A, S), and Pr(terminated) as (S, A)."""
    pair = np.repeat(np.arange(mdp.mask.size), np.diff(mdp.offsets))
    going = np.zeros((mdp.mask.size, mdp.n_states))
    np.add.at(going, (pair, mdp.next_state), mdp.probability * ~mdp.terminated)
    going = going.reshape(*mdp.mask.shape, -1)
    return going, mdp.mask - going.sum(-1)


def softmax(theta, mask=True):
    weights = np.exp(theta - theta.max(-1, keepdims=True)) * mask
    return weights / weights.sum(-1, keepdims=True)


def python(*arguments, cwd=None, **environment):
    """Run a new interpreter, and return what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
