"""Benchmark options, and running the product as a subprocess."""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil


@dataclass(frozen=True)
class Options:
    data: Path
    small: bool
    dense: bool
    epochs: int | None

    @property
    def cholecystectomy(self) -> Path:
        return self.data / "cholecystectomy"

    @property
    def operation(self) -> Path:
        """A real operation of 29 minutes."""
        return self.cholecystectomy / "surgeries" / "video01.mp4"

    @property
    def timed_operation(self) -> Path:
        """A real operation of 39 minutes, from which the timed recordings are made."""
        return self.operation.with_name("video05.mp4")

    @property
    def clips(self) -> list[Path]:
        """Four of 32 s, in full motion."""
        return sorted((self.cholecystectomy / "clips").glob("*.mp4"))


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    peak_mb: float
    """Resident memory of the process and its children together."""


def parse_options(description: str | None) -> Options:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds cholecystectomy/")
    parser.add_argument("--small", action="store_true", help="only check that the benchmark runs")
    parser.add_argument("--dense", action="store_true", help="time `analyze --dense` too")
    parser.add_argument("--epochs", type=int, help="shorten the papers' fine-tuning")
    return Options(**vars(parser.parse_args()))


def run_module(module: str, *arguments: object) -> Run:
    """Time a whole process, from the interpreter's start to its exit."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    peak_mb = 0.0
    with TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        while process.poll() is None:
            peak_mb = max(peak_mb, measure_resident_mb(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
        seconds = time.perf_counter() - started
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Run(output.read(), seconds, peak_mb)


def measure_resident_mb(pid: int, children: bool = True) -> float:
    total = 0
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for member in (process, *(process.children(recursive=True) if children else ())):
            total += member.memory_info().rss
    return total / 1e6
