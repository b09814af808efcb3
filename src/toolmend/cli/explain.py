"""`toolmend explain`."""

import json
from pathlib import Path
from typing import BinaryIO

import click

from toolmend.cli.display import heading, show_reply, show_steps
from toolmend.cli.options import config_option, user_config
from toolmend.wire import ApiError, Json, loads, printable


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
    from toolmend.observe.record import delivered, wrote
    from toolmend.observe.replay import Unreadable, replay

    problems = []
    replies = replay(_text(file), _request(request) if request else None, user_config(config))
    for number, reply in enumerate(replies, 1):
        if isinstance(reply, Unreadable):
            problems.append(printable(str(reply)))
            continue
        report, record = reply
        about = [report.offer.model, *([record.api, record.time] if record else [])]
        heading(f"Reply {number}: {', '.join(filter(None, about))}")
        for position, each in enumerate(report.tries):
            title = "asked again, it wrote" if position else "the model wrote"
            show_reply("the server's error quotes" if each.quoted else title, wrote(each), "yellow")
        show_reply("the client gets", delivered(report), "green")
        steps = report.repairs
        if record and record.version == 1:  # it kept no later try, only what came of one
            if asked := [each for each in record.repairs if each.kind == "ask_again"]:
                show_reply("after asking again, the client got", record.delivered, "green")
            steps += asked
        if not record and not report.offer.declared:
            click.secho("  No tools are known. Give --request, in Chat Completions form.", fg="red")
        show_steps(steps)
    if problems:
        raise click.ClickException(f"{file.name}: " + "\n".join(problems[:20]))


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
