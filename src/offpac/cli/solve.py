"""`offpac solve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from offpac.cli import options as o
from offpac.cli.output import note, say, say_frame, say_json

if TYPE_CHECKING:
    from offpac import MDP, Solution


def solve(
    source: o.Source,
    discount: o.Discount = None,
    start: o.Start = None,
    policy: Annotated[
        str | None, Option(metavar="FILE", help="A policy file, or `uniform`, to compare.")
    ] = None,
    column: o.Columns = None,
    option: o.Options = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write policy.csv, values.csv and report.html here."),
    ] = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
    otherwise: Annotated[
        str | None,
        Option(metavar="FILE", help="The policy, such as `uniform`, for states that yours lacks."),
    ] = None,
) -> None:
    """Find the exact optimum, and compare a policy of yours with it."""
    import offpac
    from offpac.arrays import checksum
    from offpac.cli.destination import Outputs
    from offpac.formats.writers import value_frame
    from offpac.report import decision, decision_page, decision_summary

    mdp = o.load(source, discount, start, column, option)
    given = None if policy is None else o.policy(policy, mdp, column, otherwise)
    if out is not None:
        names = ["policy.csv", "values.csv", *decision.FILES]
        if mdp.grid:
            names += ["policy.png", "policy.pdf"]
        sources = [name for name in (source, policy, otherwise) if name]
        outputs = Outputs(out, names, "solve", checksum(mdp._digest, given), overwrite, sources)
    best = offpac.solve(mdp)
    table = value_frame(mdp, best.policy, best.values)
    facts: dict[str, object] = {
        "expected_return": best.expected_return,
        "error_bound": best.error_bound,
        "discount": mdp.discount,
        "costs_negated": mdp.from_costs,
    }
    yours = None if given is None else offpac.evaluate(mdp, given)
    if yours is not None:
        table["policy_value"] = yours.values
        gap = max(0.0, best.expected_return - yours.expected_return)
        facts |= {"policy_return": yours.expected_return, "gap": gap}
    if out is not None:
        page = decision_page.files_of(decision_summary.of_solution(mdp, best, yours, policy or ""))
        with outputs.writing({"values.csv": table} | page) as staging:
            _write_policy(mdp, best, staging)
        note(f"The policy and the values are in {out}. Open {out / decision.PAGE}")
    if json:
        by_state = {
            "values": best.values.tolist(),
            "policy": [a if a != "" else None for a in table["best_action"].tolist()],
        }
        say_json(facts | {k: dict(zip(mdp.states, v, strict=True)) for k, v in by_state.items()})
        return
    say(f"{mdp.name}: {mdp.n_states:,} states, {mdp.n_actions} actions, discount {mdp.discount:g}")
    say(f"Optimal return: {best.expected_return:.10g} (values are within {best.error_bound:.1e})")
    if policy is not None:
        say(f"Your policy:    {facts['policy_return']:.10g} ({facts['gap']:.4g} below the optimum)")
    if mdp.from_costs:
        say("Costs were negated: returns and values are minus the cost.")
    say()
    say_frame(table, 20)
    if out is None:
        note("Add --out DIR to write the policy, the values and a page that explains them.")


def _write_policy(mdp: "MDP", best: "Solution", folder: Path) -> None:
    from offpac.formats.writers import policy_frame, write_csv

    policy = policy_frame(mdp.states, mdp.actions, best.policy * ~mdp.terminal[:, None])
    write_csv(policy, folder / "policy.csv")
    if mdp.grid:
        from offpac.report import grids, style

        with style.styled():
            figure, (ax,) = style.panels(1, f"{mdp.name}: an optimal policy")
            grids.draw_policy(ax, mdp.grid, mdp.moves, best.policy, best.values)
            style.save_figure(figure, folder / "policy")
