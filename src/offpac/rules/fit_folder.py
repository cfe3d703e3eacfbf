"""The rule in a folder that `offpac fit` wrote, in this release or an earlier one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from offpac.errors import InputError
from offpac.formats.tables.headers import Roles
from offpac.formats.tables.table_files import as_sheet, read_raw
from offpac.formats.text import read_text
from offpac.mdp.rules import Rule
from offpac.rules.from_table import rule_of_table
from offpac.rules.stored import RULE, StoredRule, read_rule
from offpac.store.output_folder import Folder

_LAST_WITHOUT_RULE = 1  # version of fit.json
_AGAIN = "Run `offpac fit` on the log again, to write it."


def rule_in(path: Path) -> StoredRule:
    """The rule in a fit's folder, or in the rule file itself."""
    if not path.is_dir():
        return read_rule(path)
    folder = Folder(path)
    if folder.locate(RULE).exists():
        return read_rule(folder.locate(RULE))
    if not folder.locate("fit.json").exists():
        raise InputError(
            f"{path} has no {RULE}. Give a folder that `offpac fit` wrote, or one in which "
            "`offpac solve` stated the best policy in words."
        )
    return StoredRule(_earlier_rule(folder))


def _earlier_rule(folder: Folder) -> Rule:
    """Before rules were stored, the tables had the policy, and decision.json the column names."""
    has_names = folder.locate("decision.json").exists()
    try:
        facts = json.loads(read_text(folder.locate("fit.json")))
        record = json.loads(read_text(folder.locate("decision.json"))) if has_names else {}
        columns = list(map(str, record.get("columns") or ["state"]))
        binned, is_earlier = (
            set(facts.get("bins", ())),
            facts["format_version"] <= _LAST_WITHOUT_RULE,
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{folder.path} has no {RULE}, and is damaged. {_AGAIN}") from None
    if not is_earlier or (binned and not has_names):
        raise InputError(f"{folder.path} has no {RULE}. {_AGAIN}")
    policy = _pairs(folder.locate("policy.csv"), "probability")
    if not (np.allclose(policy.sum(axis=1), 1) and (policy >= 0).all(axis=None)):
        raise InputError(
            f"{folder.path / 'policy.csv'}: each state needs probabilities whose sum is 1."
        )
    logged = rows = None
    if folder.locate("visits.csv").exists():
        policy, visits = policy.align(_pairs(folder.locate("visits.csv"), "visits"), fill_value=0)
        rows = visits.to_numpy().sum(1)
        logged = visits.to_numpy() / np.maximum(rows, 1)[:, None]
    states, actions = list(policy.index), list(policy.columns)
    return rule_of_table(states, columns, actions, policy.to_numpy(), logged, rows, binned=binned)


def _pairs(path: Path, role: str) -> pd.DataFrame:
    """A column of a table of states and actions, with a row for each state."""
    roles = Roles((("state",), ("action",), (role,)))
    table = as_sheet(read_raw(path, roles, None, None), roles, None, says=False)
    (state, states), (action, actions) = table.labels("state"), table.labels("action")
    found = np.zeros((len(states), len(actions)))
    np.add.at(found, (state, action), table.numbers(role))
    return pd.DataFrame(found, states, actions)
