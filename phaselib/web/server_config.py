"""The server's address and TLS settings. This module does not import Streamlit."""

import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from phaselib.errors import PhaselibError

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_STARTUP_TIMEOUT_S = 120


@dataclass(frozen=True)
class ServerConfig:
    host: str = LOOPBACK_HOSTS[0]
    port: int | None = None
    """None for 8501, or the next free one."""
    cert: Path | None = None
    key: Path | None = None
    proxy: str | None = None
    """The address of a reverse proxy whose `X-Forwarded-*` headers are trusted."""

    def to_streamlit_config(self) -> dict[str, object]:
        # Without a display host, Streamlit queries an external service for the public IP.
        display_host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        options = {
            "server.address": self.host,
            "server.port": self.port,
            "server.sslCertFile": self.cert and str(self.cert.absolute()),
            "server.sslKeyFile": self.key and str(self.key.absolute()),
            "browser.serverAddress": display_host,
        }
        return {name: value for name, value in options.items() if value}


def check_accounts(host: str | None, has_accounts: bool) -> None:
    if host not in LOOPBACK_HOSTS and not has_accounts:
        raise PhaselibError(
            f"This library has no accounts, so serving on {host or 'every address'} would show "
            "patients' video to the network. First run: phaselib accounts add NAME --role "
            "administrator"
        )


def find_free_port(preferred_port: int = 0) -> int:
    with socket.create_server((LOOPBACK_HOSTS[0], preferred_port)) as listener:
        return int(listener.getsockname()[1])


def wait_for_server(server: subprocess.Popen[bytes], port: int) -> bool:
    """Wait until `server` listens on `port`. Return False if it exits or times out first."""
    deadline = time.monotonic() + _STARTUP_TIMEOUT_S
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((LOOPBACK_HOSTS[0], port)):
            return True
        time.sleep(0.05)
    return False
