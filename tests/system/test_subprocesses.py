import os
import subprocess
import sys

import pytest
from tqdm import tqdm

from phaselib import PhaselibError
from phaselib.progress import ignore_progress
from phaselib.system import subprocesses

# Stands in for Windows, where a read that waits on standard input deadlocks other threads.
POLLING_CHILD = """
import select, sys, time, types
from phaselib.system import subprocesses
polls = []
def peek(descriptor):
    polls.append(ready := len(select.select([descriptor], [], [], 0)[0]))
    return ready, 0
sys.modules["_winapi"] = types.SimpleNamespace(PeekNamedPipe=peek)
sys.modules["msvcrt"] = types.SimpleNamespace(get_osfhandle=int)
sys.platform = "win32"
lines = subprocesses.exit_with_parent(lambda: None)
time.sleep(0.2)
print(flush=True)
print(next(lines).decode().strip(), 0 in polls)
"""


def divide(dividend, divisor, progress):
    print("output that must not reach the caller")
    progress("Dividing", 0.5)
    if not divisor:
        raise PhaselibError("The divisor is 0.")
    return dividend / divisor


def has_semaphore_after_progress_bar(_):
    tqdm(disable=True).close()
    return "multiprocessing.synchronize" in sys.modules


def crash(_):
    os._exit(1)


@pytest.mark.skipif(os.name == "nt", reason="it simulates Windows")
def test_exit_with_parent_polls_before_reading_on_windows():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", POLLING_CHILD], text=True, **pipes) as process:
        process.stdout.readline()
        assert process.communicate("job\n")[0] == "job True\n"


def test_call_returns_result_and_forwards_progress():
    updates = []
    assert (
        subprocesses.call_in_subprocess(
            divide, 6, 3, progress=lambda *state: updates.append(state), crash_message=""
        )
        == 2
    )
    assert updates == [("Dividing", 0.5)]


@pytest.mark.parametrize(("call", "cause"), [((divide, 1, 0), "divisor is 0"), ((crash,), "died")])
def test_call_raises_cause_of_failure(call, cause):
    with pytest.raises(PhaselibError, match=cause):
        subprocesses.call_in_subprocess(*call, progress=ignore_progress, crash_message="It died.")


def test_child_creates_no_semaphore_that_it_would_leak_when_killed():
    assert not subprocesses.call_in_subprocess(has_semaphore_after_progress_bar, crash_message="")
