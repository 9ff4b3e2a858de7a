"""Kill the server or its worker at random times, and check the library's integrity after each."""

import hashlib
import os
import random
import secrets
import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil

from benchmarks.support.harness import Options, parse_options
from benchmarks.support.server import run_server
from benchmarks.support.streamlit_client import StreamlitClient
from phaselib.library import Case, Library, View
from phaselib.procedures import load_bundled_procedure
from phaselib.serialization import serialize

_PIECE_BYTES = 2**21
_PADDING_BYTES = 30 * 10**6
# The dashboard deletes from a page. This server adds a route, so that a kill can interrupt it.
_SERVER = """
import sys
from starlette.responses import Response
from starlette.routing import Route
from phaselib.cli import main
from phaselib.web import access, routes

def delete(request):
    access.view_of(request).delete([request.path_params["id"]])
    return Response()

routes.ROUTES.append(Route("/api/cases/{id}", delete, methods=["DELETE"]))
main(["serve", "--port", sys.argv[1]])
"""


class Department:
    """A client of the server that records which of its writes were acknowledged."""

    def __init__(self, root: Path, clips: list[Path], rng: random.Random) -> None:
        self.library, self._clips, self._rng = Library(root), clips, rng
        self._view, self._stack = View(self.library), ExitStack()
        self.digests: dict[str, str] = {}
        self.steps: dict[str, set[str]] = {}
        self.deleted: set[str] = set()
        self.sending: tuple[bytes, str] | None = None
        self.sent_bytes = 0
        self.start()

    def start(self) -> None:
        self.stop()
        command = (sys.executable, "-c", _SERVER)
        self.server = self._stack.enter_context(run_server(self.library.root, command))
        self.web = self._stack.enter_context(StreamlitClient(self.server.url))
        self.web.get("/api/session").raise_for_status()

    def stop(self) -> None:
        self._stack.close()

    def upload(self) -> None:
        if not self.sending:
            padding = (_PADDING_BYTES + 8).to_bytes(4) + b"free" + os.urandom(_PADDING_BYTES)
            self.sending = self._rng.choice(self._clips).read_bytes() + padding, secrets.token_hex()
        content, key = self.sending
        url = f"/api/uploads?procedure=cholecystectomy&name=a.mp4&key={key}&size={len(content)}"
        response, digest = self.web.get(url).json(), hashlib.sha256(content).hexdigest()
        landed = digest in (_hash_recording(case) for case in self._view.list_cases(limit=1))
        assert landed or response["offset"] >= self.sent_bytes, "a piece was lost"
        while "offset" in response:
            self.sent_bytes = offset = response["offset"]
            chunk = content[offset : offset + _PIECE_BYTES]
            response = self.web.put(f"{url}&offset={offset}", content=chunk).json()
        self.digests[response["case"]], self.sending, self.sent_bytes = digest, None, 0

    def run_analysis(self) -> None:
        self._view.analyze([newest := next(reversed(self.digests))])
        while (case := self._view.get_case(newest)) and case.status == "working":
            self.web.get("/api/session")
            time.sleep(0.1)

    def run_correction(self) -> None:
        """Correct a step. Without an acknowledgement, either the old or the new step is valid."""
        case = self._view.get_case(next(iter(self.digests)))
        assert case
        session = self._view.editor.open(case)
        assert session
        step = self._rng.choice(load_bundled_procedure("cholecystectomy").steps).id
        self.steps.setdefault(case.id, {_get_first_step(case)}).add(step)
        url, edit = f"/api/cases/{case.id}/work", {"kind": "relabel", "at_s": 0, "step": step}
        edited = self.web.post(
            url, json=serialize(session) | {"action": "edit", "edit": edit}
        ).json()
        self.web.post(url, json=edited | {"action": "confirm"}).raise_for_status()
        self.steps[case.id] = {step}

    def run_deletion(self) -> None:
        del self.digests[case_id := next(iter(self.digests))]
        self.web.delete(f"/api/cases/{case_id}").raise_for_status()
        self.deleted.add(case_id)

    def list_faults(self) -> list[str]:
        cases = {case.id: case for case in self._view.list_cases()}
        failures = [f"{name} has come back" for name in self.deleted & cases.keys()]
        for case_id, digest in self.digests.items():
            if not (case := cases.get(case_id)) or _hash_recording(case) != digest:
                failures.append(f"{case_id} is lost")
            elif not case.timeline or _get_first_step(case) not in self.steps.get(
                case_id, [_get_first_step(case)]
            ):
                failures.append(f"{case_id} has lost its steps")
        with closing(sqlite3.connect(self.library.root / "library.sqlite", timeout=30)) as db:
            failures += [
                f"job {row}" for row in db.execute("SELECT * FROM jobs WHERE state != 'done'")
            ]
            failures += [row[0] for row in db.execute("PRAGMA integrity_check") if row[0] != "ok"]
        for path in (path for path in self.library.root.glob("*/**/*") if path.is_file()):
            owned = {path.parent.name, path.stem} & cases.keys()
            failures += [f"{path} is an orphan"] * (not owned or path.suffix == ".part")
        return failures

    def wait_for_jobs(self) -> None:
        deadline = time.monotonic() + 180
        while failures := self.list_faults():
            assert time.monotonic() < deadline, failures
            time.sleep(0.5)


def main(options: Options) -> None:
    rng, kills, midway = random.Random(0), Counter[str](), Counter[str]()
    with TemporaryDirectory() as directory, ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        department = Department(Path(directory), options.clips, rng)
        stack.callback(department.stop)
        works = [
            department.upload,
            department.run_analysis,
            department.run_correction,
            department.run_deletion,
        ]
        typical_s = {work: _measure_s(work) for work in works[:2]}
        department.run_correction()
        typical_s |= {work: _measure_s(work) for work in works[2:]}
        for number in range(4 if options.small else 50):
            work = works[number % 4]
            if work == department.run_correction:  # the first request only imports modules
                work()
            running = pool.submit(work)
            done = wait([running], rng.uniform(0, typical_s[work])).done
            server = psutil.Process(department.server.pid)
            workers = (
                server.children() if work == department.run_analysis and number % 8 == 1 else []
            )
            for target_process in workers or [server]:
                with suppress(psutil.NoSuchProcess):
                    target_process.kill()
            with suppress(httpx.TransportError):
                running.result()
            name = f"{work.__name__}, the {'worker' if workers else 'server'}"
            kills[name] += 1
            midway[name] += not done
            typical_s[work] *= (
                0.5 if done else 1.3
            )  # so that most kills fall inside it, up to its end
            if not workers:
                department.start()
            if department.sending:
                department.upload()
            department.wait_for_jobs()
    for name, count in sorted(kills.items()):
        print(f"{name:26}{count:3} kills, {midway[name]:2} before it was acknowledged")
    print(
        f"After {kills.total()} kills: nothing acknowledged lost, no stuck job, no orphaned file."
    )


def _measure_s(work: Callable[[], None]) -> float:
    start_time = time.perf_counter()
    work()
    return time.perf_counter() - start_time


def _hash_recording(case: Case) -> str:
    return hashlib.sha256(case.parts[0].path.read_bytes()).hexdigest()


def _get_first_step(case: Case) -> str:
    assert case.timeline
    return case.timeline.segments[0].step


if __name__ == "__main__":
    main(parse_options(__doc__))
