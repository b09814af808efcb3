"""Print replies and repairs. Whatever a model wrote is escaped, so it cannot drive the terminal."""

from typing import TYPE_CHECKING

import click

from toolmend.wire import Repair, printable

if TYPE_CHECKING:
    from toolmend.observe.record import Record, Shown, Written

_Line = tuple[str, str]


def heading(text: str) -> None:
    click.secho(printable(text), bold=True)


def show_tries(record: "Record") -> None:
    for number, answer in enumerate([record.reply, *record.later]):
        title = "asked again, it wrote" if number else "the model wrote"
        lines = [line for choice in answer.choices for line in _written(choice)]
        if answer.error:
            lines.append(("fail", f"{answer.error.status}: {answer.error.cause}"))
        elif answer.unfinished:
            lines.append(("", "(the record holds no more of this try)"))
        _show("the server's error quotes" if answer.quoted else title, lines, "yellow")


def show_delivered(title: str, record: "Record") -> None:
    lines = [line for choice in record.delivered for line in _shown(choice)]
    if record.error:
        lines.append(("fail", f"{record.error.status}: {record.error.cause}"))
    _show(title, lines or [("", "(nothing)")], "green")


def show_steps(repairs: list[Repair], title: str = "steps") -> None:
    click.secho(f"  {title}", fg="cyan")
    for line in [str(repair) for repair in repairs] or ["nothing needed repair"]:
        click.echo(f"    {printable(line)}")


def _written(choice: "Written") -> list[_Line]:
    calls = [("call", f"{call.name} {''.join(call.fragments)}") for call in choice.calls]
    texts = _paragraph("think", choice.reasoning) + _paragraph("text", choice.content)
    return [*texts, *calls, ("end", choice.finish_reason or "none")]


def _shown(choice: "Shown") -> list[_Line]:
    calls = [("call", f"{call.name} {call.arguments}") for call in choice.calls]
    return [*_paragraph("text", choice.content), *calls, ("end", choice.finish_reason or "none")]


def _paragraph(tag: str, text: str) -> list[_Line]:
    lines = text.strip("\n").split("\n") if text.strip() else []
    return [("" if number else tag, line) for number, line in enumerate(lines)]


def _show(title: str, lines: list[_Line], colour: str) -> None:
    click.secho(f"  {title}", fg=colour)
    for tag, line in lines:
        click.echo(f"    {click.style(f'{tag:5}', dim=True)} {printable(line)}")
