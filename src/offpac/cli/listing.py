"""`offpac list`."""

import inspect

from offpac.cli.output import say, say_table


def _headline(function: object) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]


def list_everything() -> None:
    """List the built-in problems, presets, metrics and studies."""
    from offpac.algorithms.presets import PRESETS
    from offpac.experiments.studies import study_titles
    from offpac.metrics.catalog import METRICS
    from offpac.sources.built_in import PROBLEMS

    say("PROBLEMS, with their parameters' defaults. Write them as in chain:6 or chain:states=6.")
    for name, make in PROBLEMS.items():
        parameters = [
            p for p in inspect.signature(make).parameters.values() if p.name != "discount"
        ]
        defaults = ",".join(
            f"{p.name}={list(p.default) if isinstance(p.default, tuple) else p.default}".replace(
                " ", ""
            )
            for p in parameters
        )
        source = f"{name}:{defaults}" if defaults else name
        say(f"  {source}\n      {_headline(make)}")
    say("  gym:ID,option=value\n      A Gymnasium environment, such as gym:Taxi-v4.\n")
    say_table(["PRESETS", ""], [(f"  {name}", _headline(make)) for name, make in PRESETS.items()])
    say()
    say_table(["METRICS", ""], [(f"  {name}", _headline(find)) for name, find in METRICS.items()])
    say()
    say_table(["STUDIES", ""], [(f"  {name}", text) for name, text in study_titles().items()])
