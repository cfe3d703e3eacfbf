"""What the tests of reading logs share."""

import io
import warnings

import pandas as pd
import pytest

import offpac

LOG = "state,action,reward,next_state"


def table(*lines):
    """A DataFrame of texts, as a CSV file's cells are."""
    return pd.read_csv(io.StringIO("\n".join(lines)), dtype=str, keep_default_na=False)


def counted(log, discount=0.9, **options):
    """The counted model of a log that must be read with no warning."""
    with warnings.catch_warnings(action="error"):
        return offpac.MDP.from_log(log, discount, **options)


def values(log, discount=0.9, **options):
    mdp = counted(log, discount, **options)
    return dict(zip(map(str, mdp.states), offpac.solve(mdp).values.round(6), strict=True))


def total(log, discount=0.9, **options):
    return round(offpac.solve(counted(log, discount, **options)).expected_return, 6)


def refusal(log, discount=0.9, **options):
    with pytest.raises(offpac.InputError) as caught:
        offpac.MDP.from_log(log, discount, **options)
    return str(caught.value)
