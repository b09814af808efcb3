"""Fuzz one part with atheris. An input that takes too long is a finding too.

uv run --with atheris python -m benchmarks.fuzz TARGET -max_total_time=600

Without a TARGET it lists them.
"""

import sys
import time

import atheris

with atheris.instrument_imports(include=["toolmend"]):
    from benchmarks import fuzz_apis, fuzz_text

TARGETS = fuzz_text.TARGETS | fuzz_apis.TARGETS
MAX_CPU_S = 0.5  # Instrumented code is several times slower, and no input is over 50 kB.
HANG_S = 20


def timed(target):
    def cpu_seconds(data):
        began = time.process_time()
        target(atheris.FuzzedDataProvider(data))
        return time.process_time() - began

    def fuzz(data):
        # The first run may have paid for compiling a table, so only a second one counts.
        if cpu_seconds(data) > MAX_CPU_S and (took := cpu_seconds(data)) > MAX_CPU_S:
            raise TimeoutError(f"this input takes {took:.1f} s of CPU")

    return fuzz


if __name__ == "__main__":
    program, name, *options = sys.argv if sys.argv[1:] else [*sys.argv, ""]
    if name not in TARGETS:
        sys.exit(f"The targets are {', '.join(TARGETS)}.")
    atheris.Setup(
        [program, f"-timeout={HANG_S}", "-len_control=0", "-max_len=512", *options],
        timed(TARGETS[name]),
    )
    atheris.Fuzz()
