"""`plot_curves` on the tables that results give."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import offpac


@pytest.fixture(scope="module")
def results():
    grid = {"behavior.epsilon": [0.1, 0.5]}
    return offpac.sweep(
        {"mdp": "chain:3", "algorithm": "kl", "steps": 50, "seeds": 3, "grid": grid}
    )


def lines(source):
    ax = offpac.plot_curves(source, "gap", ax=Figure().subplots())
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_a_table_of_curves_draws_what_its_results_do(results):
    wanted = lines(results)
    for table in (results.curves, results.curves.sample(frac=1, random_state=0)):
        found = lines(table)
        assert found.keys() == wanted.keys()
        np.testing.assert_allclose([found[name] for name in wanted], list(wanted.values()))
    joined = pd.concat(c.curves.assign(variant=name) for name, c in zip("ab", results, strict=True))
    np.testing.assert_allclose(lines(joined)["b"], *lines(results[1].curves).values())


def test_what_holds_no_curves_says_so(results):
    for source, message in [
        (results.summary, "column of a table of curves: 'seed'"),
        (pd.concat(cell.curves for cell in results), "add a column of text"),
        ("folder", "load_results"),
        ([results.curves], "list of Result"),
    ]:
        with pytest.raises(offpac.InputError, match=message):
            lines(source)
    with pytest.raises(offpac.InputError, match="got this DataFrame"):
        offpac.plot_sensitivity(results.summary, "behavior.epsilon")
