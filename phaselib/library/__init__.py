"""A department's cases, stored in one SQLite database and the files beside it.

All writes to a library go through this package.
"""

from phaselib.library.access.permissions import Viewer
from phaselib.library.records import Case, CaseDetails, CaseFilter, Job, Person
from phaselib.library.storage.store import Library
from phaselib.library.view import View

__all__ = ["Case", "CaseDetails", "CaseFilter", "Job", "Library", "Person", "View", "Viewer"]
