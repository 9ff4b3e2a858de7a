"""Run the main commands on one recording, each with a timeout. `.ci/wine` calls it on Windows."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import requests
from pypdf import PdfReader

TIMEOUT_S = 600
COMMAND = (sys.executable, "-m", "phaselib")


def run_command(*arguments: str | Path) -> str:
    result = subprocess.run(
        [*COMMAND, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert result.returncode == 0, f"exit status {result.returncode}: {result.stderr}"
    return result.stdout


def wait_until(predicate: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not predicate():
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_S} s"
        time.sleep(1)


def check_analyze(recording: Path, _: Path) -> None:
    analysis = json.loads(run_command("analyze", recording, "--json"))
    assert analysis["segments"]
    assert analysis["transcript"], analysis["warnings"]


def check_add(recording: Path, _: Path) -> None:
    outcome = json.loads(run_command("add", recording, "--json"))
    assert outcome["status"] == "added"
    assert not [warning for warning in outcome["warnings"] if "not used" in warning]


def check_report(recording: Path, directory: Path) -> None:
    run_command("report", recording.stem, "--out", directory / "report.pdf")
    assert "Key frames" in "".join(
        page.extract_text() for page in PdfReader(directory / "report.pdf").pages
    )


def check_serve(recording: Path, _: Path) -> None:
    """Upload a copy, wait for its draft, and stream its video."""
    with subprocess.Popen([*COMMAND, "serve"], stdout=subprocess.PIPE, text=True) as server:
        try:
            matches = (re.search(r"(http://\S+)/\?token=\w+", line) for line in server.stdout)
            address = next(filter(None, matches))
            client, origin = requests.Session(), address[1]
            assert client.get(address[0], timeout=TIMEOUT_S).ok
            content = recording.read_bytes() + b"\0\0\0\x08free"  # another fingerprint
            case_id = client.put(f"{origin}/api/uploads?name=copy.mp4", content).json()["case"]
            wait_until(lambda: client.get(f"{origin}/api/exports/json?cases={case_id}").ok)
            wait_until(lambda: client.get(f"{origin}/api/cases/{case_id}/video").ok)
        finally:
            for process in psutil.Process(server.pid).children(recursive=True):
                process.kill()
            server.kill()


def check_backup(_: Path, directory: Path) -> None:
    run_command("backup", directory / "backup")
    output = run_command("restore", directory / "backup", "--library", directory / "restored")
    assert "Restored 2 cases" in output


def main(recording: Path) -> int:
    failure_count = 0
    with TemporaryDirectory(ignore_cleanup_errors=True) as name:
        os.environ["PHASELIB_LIBRARY"] = str(Path(name, "library"))
        os.environ["STREAMLIT_SERVER_HEADLESS"] = "true"
        for check in (check_analyze, check_add, check_report, check_serve, check_backup):
            start_s = time.monotonic()
            try:
                check(recording, Path(name))
                outcome = "passed"
            except Exception as error:
                failure_count += 1
                outcome = f"FAILED: {error!r}"
            elapsed_s = time.monotonic() - start_s
            print(f"{check.__name__} on {sys.platform}, {elapsed_s:.0f} s: {outcome}", flush=True)
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
