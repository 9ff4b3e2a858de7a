"""Child processes for work that may crash.

Unlike `multiprocessing`, they do not import the caller's main module, so a script that uses
phaselib needs no `__main__` guard.
"""

import atexit
import gc
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import FileIO
from math import inf
from pathlib import Path
from pkgutil import resolve_name
from queue import SimpleQueue
from threading import RLock, Thread, Timer
from typing import Any

from phaselib.errors import PhaselibError, describe_failure
from phaselib.progress import Progress, ignore_progress

_POLL_INTERVAL_S = 0.02
_REUSE_FLAG = "--reuse"


def start_module(module: str, *arguments: str | int | Path) -> subprocess.Popen[bytes]:
    """Run `module` in a new interpreter, with pipes to its standard input and output."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )


def exit_with_parent(on_parent_exit: Callable[[], object] = lambda: os._exit(1)) -> Iterator[bytes]:
    """In a child process, call `on_parent_exit` once the parent's end of standard input closes.

    Returns:
        An iterator over the lines that the parent writes until then.
    """
    from tqdm import tqdm

    # tqdm's default lock is a named semaphore, which a killed child leaks with a warning.
    tqdm.set_lock(RLock())
    lines: SimpleQueue[bytes] = SimpleQueue()

    def read_until_eof() -> None:
        # Unbuffered, since a buffer's lock would be held when the interpreter shuts down.
        pipe = FileIO(sys.stdin.fileno(), closefd=False)
        with suppress(BrokenPipeError):
            while line := _read_line(pipe):
                lines.put(line)
        on_parent_exit()

    Thread(target=read_until_eof, daemon=True).start()
    return iter(lines.get, b"")


def _read_line(pipe: FileIO) -> bytes:
    """Read a line from `pipe`, or b"" at its end.

    On Windows, poll first: a pending read deadlocks the import of SciPy (numpy issue 24290).
    """
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe.fileno()))[0]:
            time.sleep(_POLL_INTERVAL_S)
    return pipe.readline()


@contextmanager
def start_call[T](
    function: Callable[..., T], *arguments: object, crash_message: str
) -> Iterator[Callable[[Progress], T]]:
    """Start `function(*arguments, progress)` in a new interpreter, and yield its `wait` function.

    `wait` returns the result. It raises `PhaselibError` if the call failed, with the message
    `crash` if its process died. The process is killed when the block ends.
    """
    with _start_call(function, arguments) as process:
        yield partial(_wait_for_result, process, crash_message)


def call_in_subprocess[T](
    function: Callable[..., T] | str,
    *arguments: object,
    progress: Progress = ignore_progress,
    crash_message: str,
    timeout_s: float | None = None,
) -> T:
    """Like `start_call`, but wait for the result. `function` may be a "module:function" string.

    Raises:
        PhaselibError: The call failed, or its process died.
        TimeoutError: The call took longer than `timeout_s`.
    """
    deadline = time.monotonic() + (timeout_s or inf)
    with _start_call(function, arguments) as process, _kill_after(process, timeout_s):
        try:
            result: T = _wait_for_result(process, crash_message, progress)
        except PhaselibError as error:
            if time.monotonic() >= deadline:
                raise TimeoutError from error
            raise
    return result


@contextmanager
def _kill_after(process: subprocess.Popen[bytes], timeout_s: float | None) -> Iterator[None]:
    timer = Timer(timeout_s or 0, process.kill)
    timer.daemon = True
    if timeout_s:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def _start_call(
    function: object, arguments: tuple[object, ...]
) -> Iterator[subprocess.Popen[bytes]]:
    with start_module(__name__) as process:
        try:
            _send_call(process, function, arguments)
            yield process
        finally:
            process.kill()


def _send_call(
    process: subprocess.Popen[bytes], function: object, arguments: tuple[object, ...]
) -> None:
    assert process.stdin
    with suppress(OSError):  # `_wait_for_result` reports a process that has died
        pickle.dump((function, arguments), process.stdin)
        process.stdin.flush()


def _wait_for_result(
    process: subprocess.Popen[bytes], crash_message: str, progress: Progress
) -> Any:
    assert process.stdout
    try:
        while (message := pickle.load(process.stdout))[0] == "progress":
            progress(*message[1])
    except (EOFError, pickle.UnpicklingError) as error:
        raise PhaselibError(crash_message) from error
    if message[0] == "error":
        raise PhaselibError(message[1])
    return message[1]


class ReusableProcess:
    """A child process for many short calls, one at a time. Its module state lasts between calls."""

    def __init__(self) -> None:
        self._process = start_module(__name__, _REUSE_FLAG)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call[T](
        self, function: Callable[..., T], *arguments: object, crash_message: str, timeout_s: float
    ) -> T:
        """Return `function(*arguments, progress)`. The process is killed after `timeout_s`."""
        with _kill_after(self._process, timeout_s):
            _send_call(self._process, function, arguments)
            result: T = _wait_for_result(self._process, crash_message, ignore_progress)
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _serve_calls(is_reusable: bool) -> None:
    result_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that the output of libraries cannot corrupt `result_pipe`

    def send(kind: str, value: object) -> None:
        pickle.dump((kind, value), result_pipe)
        result_pipe.flush()

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent kills this process
    configure_interpreter()
    with suppress(EOFError, BrokenPipeError):  # the parent has exited
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            if not is_reusable:
                exit_with_parent()
            try:
                function = resolve_name(function) if isinstance(function, str) else function
                send("result", function(*arguments, lambda *state: send("progress", state)))
            except Exception as error:
                send("error", describe_failure(error))
            if not is_reusable:
                return


def lower_priority(niceness: int) -> None:
    """Lower this process's CPU priority, so that pages, playback and live labeling run first.

    Windows ignores `niceness` and uses the below-normal priority class.
    """
    import psutil

    with suppress(psutil.Error):
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", niceness))


def discard_output(descriptor: int) -> None:
    """Redirect the file `descriptor` to the null device, which also silences native code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def configure_interpreter() -> None:
    """Tune garbage collection, thread switching and shutdown. Only for phaselib's own processes."""
    # At the default threshold, garbage collection takes a fifth of the time to import torch.
    gc.set_threshold(50_000)
    # At the default interval, the video decoder waits 5 ms for the GIL each time during imports.
    sys.setswitchinterval(0.0005)
    atexit.register(_skip_cleanup_at_exit)


def _skip_cleanup_at_exit() -> None:
    """Skip the final garbage collection, which takes seconds to free torch's objects."""
    gc.freeze()
    discard_output(2)  # triton's nanobind would report the frozen objects as leaks


if __name__ == "__main__":
    _serve_calls(_REUSE_FLAG in sys.argv)
