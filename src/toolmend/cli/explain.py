"""`toolmend explain`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from toolmend.cli.display import heading, show_delivered, show_steps, show_tries
from toolmend.cli.options import config_option, user_config
from toolmend.wire import ApiError, Json, loads, printable

if TYPE_CHECKING:
    from toolmend.observe.record import Record
    from toolmend.observe.replay import Replayed


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--request",
    type=click.File("rb"),
    help="The request, or just its list of tools, for a completion or a stream.",
)
@config_option
def explain(file: BinaryIO, request: BinaryIO | None, config: Path | None) -> None:
    """Show what would be repaired in a saved reply, or why not.

    FILE holds records from --record or the inspector, a completion, or a captured stream.
    """
    from toolmend.observe.replay import Unreadable, replay

    problems = []
    replies = replay(_text(file), _request(request) if request else None, user_config(config))
    for number, reply in enumerate(replies, 1):
        if isinstance(reply, Unreadable):
            problems.append(printable(str(reply)))
        else:
            _show(number, reply)
            click.echo()
    if problems:
        raise click.ClickException(f"{file.name}: " + "\n".join(problems[:20]))


def _show(number: int, reply: "Replayed") -> None:
    """A record is shown as the inspector showed it, and then whatever a replay does otherwise."""
    now, saved, would_ask, knows_tools = reply
    record = saved or now
    about = [record.model, record.api, record.time, record.outcome]
    heading(f"Reply {number}: {', '.join(filter(None, about))}")
    show_tries(record)
    show_delivered("the client got" if saved else "the client gets", record)
    if not knows_tools:
        click.secho("  No tools are known. Give --request, in Chat Completions form.", fg="red")
    show_steps(record.repairs)
    if would_ask:
        click.echo(printable(f"  The gateway would ask again, since {'; '.join(would_ask)}."))
    elif not saved:
        click.echo("  The gateway would not ask again.")
    elif not _agree(now, saved):
        show_delivered("replayed by this release, the client gets", now)
        show_steps(now.repairs, "replayed by this release, the steps are")


def _agree(now: "Record", saved: "Record") -> bool:
    """Ids are left out, since a new one is made from the conversation."""
    if saved.version == 1 and any(step.kind == "ask_again" for step in saved.repairs):
        return True  # It kept no later try to replay.
    first, second = (
        [(each.content, [(c.name, c.arguments) for c in each.calls]) for each in record.delivered]
        for record in (now, saved)
    )
    return first == second and now.repairs == saved.repairs


def _text(file: BinaryIO) -> str:
    data = file.read()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise click.ClickException(f"{file.name} is not UTF-8 (see byte {error.start})") from None


def _request(file: BinaryIO) -> Json:
    from toolmend.observe.replay import checked_request

    try:
        return checked_request(loads(_text(file)))
    except (ValueError, ApiError) as error:
        raise click.ClickException(
            f"{file.name} is not a request: {printable(str(error))}"
        ) from None
