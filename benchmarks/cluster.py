"""`phaselib add` on two local Dask workers, one of which is killed, against a single process."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.support.harness import Options, parse_options, run_module
from phaselib import Timeline
from phaselib.library import Library, View


def main(options: Options) -> None:
    operations = [] if options.small else sorted(options.operation.parent.glob("*.mp4"))
    files = options.clips[:2] if options.small else [*operations, *options.clips]
    with TemporaryDirectory() as name, ExitStack() as stack:
        directory = Path(name)
        single_process = run_module("phaselib", "add", *files, "--library", directory / "alone")
        print(f"One process: {len(files)} recordings in {single_process.seconds:.0f} s")
        address, workers = _start_cluster(directory, stack)
        for kills_worker in (True,) if options.small else (False, True):
            library, start_time = directory / f"cluster-{kills_worker}", time.perf_counter()
            add_process = _start(
                stack, "phaselib", "add", *files, "--library", library, "--scheduler", address
            )
            if kills_worker:
                while not psutil.Process(workers[0].pid).children():
                    assert add_process.poll() is None, "the worker to be killed got no work"
                    time.sleep(0.1)
                time.sleep(1)
                workers[0].kill()
            assert add_process.wait() == 0
            cluster_timelines, local_timelines = (
                _read_timelines(library),
                _read_timelines(directory / "alone"),
            )
            assert len(cluster_timelines) == len(files) and cluster_timelines == local_timelines, (
                cluster_timelines,
                local_timelines,
            )
            print(
                f"Two workers{', one killed at work' * kills_worker}: the same "
                "timelines, "
                "confidences "
                f"included, in {time.perf_counter() - start_time:.0f} s"
            )


def _start_cluster(directory: Path, stack: ExitStack) -> tuple[str, list[subprocess.Popen[bytes]]]:
    card = directory / "scheduler.json"
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    _start(stack, "dask", "scheduler", *local, "--port", 0, "--scheduler-file", card)
    while not (card.exists() and card.read_text().endswith("}")):
        time.sleep(0.1)
    address: str = json.loads(card.read_text())["address"]
    worker = ("dask", "worker", address, *local, "--nthreads", 1, "--no-nanny")
    return address, [_start(stack, *worker) for _ in range(2)]


def _start(stack: ExitStack, *arguments: object) -> subprocess.Popen[bytes]:
    output_options = subprocess.DEVNULL
    command = [sys.executable, "-m", *map(str, arguments)]
    errors = output_options if arguments[0] == "dask" else None
    process = stack.enter_context(subprocess.Popen(command, stdout=output_options, stderr=errors))
    stack.callback(process.kill)
    return process


def _read_timelines(root: Path) -> dict[str, Timeline]:
    return {case.title: case.timeline for case in View(Library(root)).list_cases() if case.timeline}


if __name__ == "__main__":
    main(parse_options(__doc__))
