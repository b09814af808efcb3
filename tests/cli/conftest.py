import subprocess

import pytest

from tests.support.gateway import TOOLMEND, environment


@pytest.fixture
def toolmend(tmp_path):
    def run(*arguments, **env):
        command = [*TOOLMEND, *map(str, arguments)]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment(tmp_path, **env),
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert "Traceback" not in done.stderr
        return done

    return run
