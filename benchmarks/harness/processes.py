"""Starts toolmend, a peer or any other gateway on loopback, and ends what it started."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.gateway import TOOLMEND, environment

PEERS = {path.name: path for path in sorted((Path(__file__).parents[1] / "peers").iterdir())}
PATIENCE_S = 180


class Running(NamedTuple):
    url: str  # It has no path.
    process: psutil.Popen
    began: float  # The monotonic time of its start.


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def tree(root: psutil.Process) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return [root, *root.children(recursive=True)]
    return []


def own_cpu_seconds(process: psutil.Process | subprocess.Popen) -> float:
    if sys.platform == "linux":  # This is psutil's counter in ns, not in 10 ms ticks.
        return time.clock_gettime(~process.pid << 3 | 2)
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def cpu_seconds(root: psutil.Process) -> float:
    """The CPU time of a process and of all that it started."""
    total = 0.0
    for process in tree(root):
        with contextlib.suppress(psutil.Error, OSError):
            ended = process.cpu_times()
            total += own_cpu_seconds(process) + ended.children_user + ended.children_system
    return total


@contextlib.contextmanager
def launched(command: list[str], **options) -> Iterator[psutil.Popen]:
    """Run a command in its own process group, and end that tree, and only that, afterwards."""
    root = psutil.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        yield root
    finally:
        for process in tree(root):
            with contextlib.suppress(psutil.Error):
                process.kill()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(root.pid, signal.SIGKILL)
        root.wait()


@contextlib.contextmanager
def server(command: list[str], **options) -> Iterator[Running]:
    """Run a command that listens on `{port}`."""
    port, began = free_port(), time.monotonic()
    command = [word.replace("{port}", str(port)) for word in command]
    with (
        tempfile.TemporaryFile() as log,
        launched(command, stdout=log, stderr=log, **options) as process,
    ):
        while not listening(port):
            if process.poll() is not None or time.monotonic() > began + PATIENCE_S:
                log.seek(0)
                said = log.read()[-800:].decode(errors="replace").strip()
                raise ChildProcessError(f"{shlex.join(command)} did not start: {said}")
            time.sleep(0.005)
        yield Running(f"http://127.0.0.1:{port}", process, began)


@contextlib.contextmanager
def gateway(name: str, upstream: str, upstream_api: str = "chat") -> Iterator[Running]:
    """Run "toolmend", a peer, or a command line that holds `{upstream}` and `{port}`."""
    with tempfile.TemporaryDirectory() as home:
        env = None
        if name == "toolmend":
            command, env = [*TOOLMEND, "serve", "--port", "{port}"], environment(home)
            if upstream_api == "chat":
                command += ["--upstream", upstream]
            else:
                config = Path(home, "config.toml")
                config.write_text(
                    f'[providers.mock]\nbase_url = "{upstream}"\napi = "{upstream_api}"\n'
                )
                command += ["--config", str(config)]
        elif name in PEERS:
            subprocess.run([PEERS[name], "--install"], stdout=sys.stderr, check=True)
            command = [str(PEERS[name]), upstream, "{port}"]
        else:
            command = [word.replace("{upstream}", upstream) for word in shlex.split(name)]
        with server(command, env=env) as running:
            yield running
