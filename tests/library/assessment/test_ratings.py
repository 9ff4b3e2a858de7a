"""Who may give, see and remove ratings."""

from dataclasses import replace
from datetime import date

import pytest

from phaselib.errors import PhaselibError
from phaselib.library import View
from phaselib.library.access.permissions import PermissionDeniedError
from phaselib.library.storage.schema import OWNER_ID
from tests.support import insert_case_row
from tests.synthetic import CALOT, make_canonical_timeline


def list_scores(view, case):
    return [(r.role, r.rater_id, r.scores) for r in view.ratings.list_for_case(case.id)]


def test_set_score_keeps_supervisor_and_self_ratings_apart(case, educator, trainee):
    educator.ratings.set_score(case, "supervisor", "overall", "autonomy", 2)
    educator.ratings.set_score(case, "supervisor", "overall", "autonomy", 3)
    educator.ratings.set_score(case, "supervisor", "overall", "difficulty", 1)
    trainee.ratings.set_score(case, "self", "overall", "autonomy", 4)
    assert list_scores(trainee, case) == [
        ("self", trainee.viewer.id, {"autonomy": 4}),
        ("supervisor", educator.viewer.id, {"autonomy": 3, "difficulty": 1}),
    ]


def test_set_score_of_none_clears_item(case, educator):
    educator.ratings.set_score(case, "supervisor", "step-autonomy", CALOT, 2)
    educator.ratings.set_score(case, "supervisor", "step-autonomy", CALOT, None)
    assert list_scores(educator, case) == []


@pytest.mark.parametrize(
    ("rubric_id", "item_id", "score"),
    [
        ("overall", "autonomy", 0),
        ("overall", "autonomy", 5),
        ("overall", "speed", 1),
        ("cataract-skills", "lens", 1),
        ("critical-view", "triangle", 3),
    ],
)
def test_set_score_rejects_value_outside_rubric(case, educator, rubric_id, item_id, score):
    with pytest.raises(PhaselibError, match=r"has no (score|rubric)"):
        educator.ratings.set_score(case, "supervisor", rubric_id, item_id, score)


def test_trainee_cannot_change_or_discard_supervisor_rating(view, educator, trainee, add_case):
    case = view.get_case(add_case(surgeon_id=trainee.viewer.id, date=date(2026, 3, 1)))
    with view._library.begin_write() as db:
        db.execute("UPDATE cases SET added_by = surgeon_id")
    assert trainee.get_case(case.id).is_deletable
    educator.ratings.set_score(case, "supervisor", "overall", "autonomy", 1)
    for action in (
        lambda: trainee.ratings.set_score(case, "supervisor", "overall", "autonomy", 4),
        lambda: trainee.ratings.remove(case, "supervisor", educator.viewer.id, "overall"),
        lambda: trainee.edit([case.id], date=None),
        lambda: trainee.delete([case.id]),
        lambda: trainee.change_procedure(case.id, "cataract"),
    ):
        with pytest.raises(PermissionDeniedError):
            action()
    assert list_scores(trainee, case) == [("supervisor", educator.viewer.id, {"autonomy": 1})]


def test_shared_case_shows_no_rating_and_accepts_none(case, educator, trainee, peer):
    educator.ratings.set_score(case, "supervisor", "overall", "autonomy", 1)
    trainee.ratings.set_score(case, "self", "overall", "autonomy", 2)
    trainee.sharing.share(case, [peer.viewer.id])
    assert list_scores(peer, case) == []
    assert peer.ratings.list_for_procedure(case.procedure, trainee.viewer.id) == []
    assert peer.ratings.get_rater_ids(case) == {}


def test_trainee_cannot_make_peer_supervisor(case, trainee, peer):
    with pytest.raises(PhaselibError, match="must be staff"):
        trainee.edit([case.id], supervisor_id=peer.viewer.id)
    with pytest.raises(PhaselibError, match="must be staff"):
        trainee.comments.request_review(case, 1, "?", peer.viewer.id)


def test_self_rating_does_not_pass_to_new_surgeon(view, case, trainee, peer):
    trainee.ratings.set_score(case, "self", "overall", "autonomy", 4)
    view.edit([case.id], surgeon_id=peer.viewer.id)
    assert list_scores(peer, case) == []
    assert list_scores(view, case) == []


def test_owner_edits_unnamed_rating_after_supervisor_is_named(view):
    case = view.get_case(insert_case_row(view, "a", make_canonical_timeline()))
    view.ratings.set_score(case, "supervisor", "overall", "autonomy", 1)
    view.edit([case.id], supervisor_id=view.roster.save(None, "Staff A", "Staff", None))
    view.ratings.set_score(case, "supervisor", "overall", "autonomy", 2)
    assert list_scores(view, case) == [("supervisor", OWNER_ID, {"autonomy": 2})]


def test_presentation_mode_hides_ratings_complications_and_reviews(
    library, case, educator, trainee
):
    educator.ratings.set_score(case, "supervisor", "overall", "autonomy", 1)
    educator.complications.add(case, "Bleeding", 3)
    trainee.comments.request_review(case, 1, "?", educator.viewer.id)
    presenter = View(library, replace(educator.viewer, presenting=True))
    assert presenter.ratings.list_for_procedure(case.procedure) == []
    assert presenter.complications.list_events(case) is None
    assert presenter.get_case(case.id).teaching.complications is None
    assert presenter.inbox.list_requests_to_answer() == []
    with pytest.raises(PermissionDeniedError, match="presentation mode"):
        presenter.reviews.list_goals(trainee.viewer.id)
