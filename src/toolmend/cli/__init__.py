"""The command line. Each command imports the server only when it runs, so `--help` is quick."""

import click

from toolmend.cli import demo, doctor, explain, models, run, serve


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="toolmend")
def main() -> None:
    """Make tool calling work with any model.

    toolmend sits between an agent and the model's server, and repairs the calls that would stall
    it. Start with `toolmend demo`.
    """


for command in (serve.serve, run.run, models.models, doctor.doctor, explain.explain, demo.demo):
    main.add_command(command)
