"""Background imports and cache fills, so that the first comparison is fast."""

import gc
from contextlib import suppress
from importlib import import_module
from threading import Timer

from phaselib.errors import PhaselibError
from phaselib.library import View
from phaselib.library.department import Department
from phaselib.report.pdf import load_system_fonts
from phaselib.web.context import get_library

_DELAY_S = 3
_SLOW_IMPORTS = ("ot", "phaselib.decoding.decoder", "phaselib.web.widgets.charts")


def warm_up() -> None:
    timer = Timer(_DELAY_S, _warm_up)
    timer.daemon = True
    timer.start()


def _warm_up() -> None:
    view = View(get_library())
    for procedure in view.procedures.list_ids():
        with suppress(PhaselibError):  # the page that uses the procedure reports the error
            department = Department(view, procedure)
            for case in [summary for summary in department.summaries if summary.timeline][-1:]:
                department.compare_with(department.make_case_subject(case.id), None)
    for module in _SLOW_IMPORTS:
        import_module(module)
    load_system_fonts()
    gc.freeze()  # exclude these long-lived objects from garbage collection pauses
