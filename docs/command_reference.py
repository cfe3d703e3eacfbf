"""A MkDocs hook that fills commands.md from the command line's own definition."""

import html
import inspect

import typer

from offpac.cli.main import app

MARKER = "<!-- commands -->"


def describe(name, command):
    """One command's section: what it does, its usage, and a row for each argument and option."""
    context = command.context_class(command, info_name=f"offpac {name}", terminal_width=100)
    lines = [
        f"## offpac {name}",
        "",
        html.escape(inspect.cleandoc(command.help), quote=False),
        "",
        f"```text\n{command.get_usage(context)}\n```",
        "",
    ]
    records = [parameter.get_help_record(context) for parameter in command.params]
    if any(records):
        lines += ["| Argument | Meaning |", "|---|---|"]
    for flags, meaning in filter(None, records):
        cell = html.escape(" ".join(meaning.split()), quote=False).replace("|", "&#124;")
        lines.append(f"| `{flags}` | {cell} |")
    return "\n".join(lines)


def on_page_markdown(markdown, **_):
    if MARKER not in markdown:
        return markdown
    commands = typer.main.get_command(app).commands
    sections = [describe(name, command) for name, command in commands.items()]
    return markdown.replace(MARKER, "\n\n".join(sections))
