"""Serve the library `argv[1]` on port `argv[2]`, and exit with the parent process."""

import os
import signal
import sys
from pathlib import Path

from phaselib.system.subprocesses import discard_output, exit_with_parent
from phaselib.web.server_config import ServerConfig

if __name__ == "__main__":
    os.environ["STREAMLIT_SERVER_HEADLESS"] = "true"
    discard_output(sys.stdout.fileno())
    exit_with_parent(lambda: signal.raise_signal(signal.SIGTERM))

    from phaselib.web.app import serve

    serve(Path(sys.argv[1]), ServerConfig(port=int(sys.argv[2])))
