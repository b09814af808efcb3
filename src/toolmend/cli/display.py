"""Print replies and repairs. Whatever a model wrote is escaped, so it cannot drive the terminal."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from toolmend.wire import Repair, printable

if TYPE_CHECKING:
    from toolmend.observe.record import Shown


def heading(text: str) -> None:
    click.secho(printable(text), bold=True)


def show_reply(title: str, choices: "Iterable[Shown]", colour: str) -> None:
    click.secho(f"  {title}", fg=colour)
    for choice in choices:
        lines = [
            ("text", line)
            for line in choice.content.strip("\n").split("\n")
            if choice.content.strip()
        ]
        lines += [("call", f"{call.name} {call.arguments}") for call in choice.calls]
        for position, (kind, line) in enumerate([*lines, ("end", choice.finish_reason or "none")]):
            tag = "" if kind == "text" and position else kind
            click.echo(f"    {click.style(f'{tag:4}', dim=True)}  {printable(line)}")


def show_steps(repairs: list[Repair]) -> None:
    click.secho("  steps", fg="cyan")
    for line in [str(repair) for repair in repairs] or ["nothing needed repair"]:
        click.echo(f"    {printable(line)}")
    click.echo()
