import pytest

from tests.support import create_account, insert_case_row
from tests.synthetic import make_canonical_timeline


@pytest.fixture
def educator(library):
    return create_account(library, "Admin A", "administrator")


@pytest.fixture
def trainee(library, educator):
    return create_account(library, "Trainee A", "trainee")


@pytest.fixture
def peer(library, educator):
    return create_account(library, "Trainee B", "trainee")


@pytest.fixture
def supervisor(library, view, educator):
    """A staff surgeon whose account has only a trainee's access."""
    view.roster.save(None, "Staff A", "Staff", None)
    return create_account(library, "Staff A", "trainee")


@pytest.fixture
def case(view, trainee):
    return view.get_case(insert_case_row(view, "own", make_canonical_timeline(), trainee.viewer.id))
