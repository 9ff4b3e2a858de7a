"""A background thread that runs for the duration of a `with` block."""

from abc import ABC, abstractmethod
from threading import Event, Thread
from typing import Self

POLL_INTERVAL_S = 0.2


class BackgroundThread(ABC):
    def __enter__(self) -> Self:
        self._stop, self._thread = Event(), Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    @abstractmethod
    def _run(self) -> None:
        """Run the thread's loop. Must return promptly once `_stop` is set."""
