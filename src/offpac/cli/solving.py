"""`offpac solve`."""

from offpac.cli import options as o
from offpac.cli.output import say, say_json, say_table


def solve(
    source: o.Source, discount: o.Discount = None, start: o.Start = None, json: o.Json = False
) -> None:
    """Find the exact optimum."""
    import offpac

    mdp = offpac.load_mdp(source, discount=discount, start=start)
    best = offpac.solve(mdp)
    if json:
        values = dict(zip(mdp.states, best.values.tolist(), strict=True))
        say_json({"expected_return": best.expected_return, "values": values})
        return
    say(f"Optimal return: {best.expected_return:.10g}")
    rows = zip(mdp.states, best.policy.argmax(1), best.values.tolist(), strict=True)
    say_table(["state", "action", "value"], [(s, mdp.actions[a], v) for s, a, v in rows], 30)
