"""A real dashboard on a free loopback port, for benchmarks and tests."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from phaselib.web.owner_token import get_cookie_name
from phaselib.web.server_config import find_free_port, wait_for_server

SERVE = (sys.executable, "-m", "phaselib", "serve", "--port")
TOKEN = secrets.token_hex(16)
OWNER_COOKIE = f"{get_cookie_name(TOKEN)}={TOKEN}"


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


@contextmanager
def run_server(
    library: Path, command: Sequence[str] = SERVE, cwd: Path | None = None, port: int = 0
) -> Iterator[Server]:
    """Run `command` with the port as its last argument, and wait until it answers."""
    port = find_free_port(port)
    env = os.environ | {"PHASELIB_LIBRARY": str(library), "STREAMLIT_SERVER_HEADLESS": "true"}
    env["PHASELIB_TOKEN"] = TOKEN
    with subprocess.Popen(
        [*command, str(port)], env=env, cwd=cwd, stdout=subprocess.DEVNULL
    ) as process:
        try:
            assert wait_for_server(process, port), "the server did not start"
            yield Server(process.pid, port)
        finally:
            process.terminate()
