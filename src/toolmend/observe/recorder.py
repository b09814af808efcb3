"""Append records to a file that only its owner can read. A failed write never fails a request."""

import logging
import os
import stat
from pathlib import Path

from toolmend.settings.config import ConfigError

_log = logging.getLogger("toolmend")


class Recorder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._failing = False
        try:
            self._file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
            status = os.fstat(self._file)
            self._mid_line = False  # the last line was cut short, so the next must start afresh
            if stat.S_ISREG(status.st_mode) and status.st_size:
                os.lseek(self._file, -1, os.SEEK_END)
                self._mid_line = os.read(self._file, 1) != b"\n"
            if stat.S_ISREG(status.st_mode):
                path.chmod(0o600)
        except OSError as error:
            raise ConfigError(f"cannot record to {path}: {error.strerror}") from None

    def write(self, record: bytes) -> None:
        line = b"\n" * self._mid_line + record + b"\n"
        try:
            self._mid_line = os.write(self._file, line) < len(line)
            problem = "the disk is full" if self._mid_line else None
        except OSError as error:
            problem = error.strerror
        if problem and not self._failing:
            _log.warning("cannot record to %s: %s", self._path, problem)
        self._failing = bool(problem)

    def close(self) -> None:
        os.close(self._file)
