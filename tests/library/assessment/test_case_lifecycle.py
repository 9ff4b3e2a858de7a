"""Ratings, questions, stills and complications through masks, joins, deletion and backup."""

import io

import numpy as np
import pytest
from PIL import Image

from phaselib.errors import PhaselibError
from phaselib.library import Library, View
from phaselib.library.assessment.complications import ComplicationEvent
from phaselib.media.redaction import Box
from phaselib.timeline import Span
from tests.support import finish_next_analysis, run_cli
from tests.synthetic import CLIP, make_timeline


@pytest.fixture
def cases(view, library, add_case):
    """Two drafts of ten seconds each, with a question and a complication in the second."""
    staff_id = view.roster.save(None, "Staff A", "Staff", None)
    case_ids = []
    for name in "ab":
        case_ids.append(add_case(name, upload=True))
        finish_next_analysis(library, make_timeline((CLIP, 10)))
    view.edit(case_ids, supervisor_id=staff_id)
    first, second = map(view.get_case, case_ids)
    view.comments.reply(second, view.comments.request_review(second, 4, "Why?", staff_id), "So.")
    view.complications.add(second, "Bleeding", 6)
    view.ratings.set_score(second, "supervisor", "overall", "autonomy", 3)
    return first, second


def test_join_and_split_move_timed_data_and_count_rating_once(view, cases):
    view.ratings.set_score(cases[0], "supervisor", "overall", "difficulty", 1)
    view.rubric_stills.add(cases[1], "critical-view", 2)
    joined = view.get_case(view.parts.join([case.id for case in cases]))
    assert [comment.at_s for comment in view.comments.list_comments(joined.id)] == [14, 14]
    assert view.complications.list_events(joined) == [ComplicationEvent("Bleeding", 16)]
    assert [still.at_s for still in view.rubric_stills.list_stills(joined)] == [12]

    view.parts.split(joined)
    second, first = view.list_cases()
    assert first.teaching.complications == ()
    assert view.complications.list_events(second) == [ComplicationEvent("Bleeding", 6)]
    assert second.supervisor_id == first.supervisor_id
    [rating] = view.ratings.list_for_procedure("cholecystectomy")
    assert rating.scores == {"autonomy": 3, "difficulty": 1}


def test_join_rejects_contradictory_scores_and_changes_nothing(view, cases):
    view.ratings.set_score(cases[0], "supervisor", "overall", "autonomy", 1)
    with pytest.raises(PhaselibError, match="other scores"):
        view.parts.join([case.id for case in cases])
    assert len(view.ratings.list_for_procedure("cholecystectomy")) == 2


def test_rubric_stills_are_limited_and_follow_later_masks_and_trims(view, cases):
    case = cases[0]
    for at_s in (2, 8):
        view.rubric_stills.add(case, "critical-view", at_s)
    with pytest.raises(PhaselibError, match="keeps 2 frames"):
        view.rubric_stills.add(case, "critical-view", 5)
    view.masks.assign([case.id], view.masks.save(None, "Left half", [Box(0, 0, 0.5, 1)]))
    view.parts.trim(case, Span(4, 10))
    case = view.get_case(case.id)
    trimmed_jpeg, visible_jpeg = (
        view.rubric_stills.get_image(case, s.id) for s in view.rubric_stills.list_stills(case)
    )
    assert trimmed_jpeg is None
    left, _, right = np.array_split(np.asarray(Image.open(io.BytesIO(visible_jpeg))), 3, axis=1)
    assert left.max() < 10 < right.mean()


def test_delete_removes_ratings_comments_and_complication_times(view, library, cases):
    view.delete([cases[1].id])
    with library.begin_read() as db:
        for table in ("ratings", "comments", "complication_times"):
            assert not db.execute(f"SELECT 1 FROM {table}").fetchall()


def test_restored_backup_has_own_rubric_and_its_scores(view, cases, tmp_path, capsys):
    view.rubrics.add("Our Scale.toml", view.rubrics.read_file("parkland"))
    view.ratings.set_score(cases[0], "supervisor", "our-scale", "grade", 5)
    assert run_cli(capsys, "backup", tmp_path / "backup")[0] == 0
    assert run_cli(capsys, "restore", tmp_path / "backup", "--library", tmp_path / "new")[0] == 0
    restored = View(Library(tmp_path / "new"))
    assert restored.ratings.get_rubric("cholecystectomy", "our-scale").name == "Parkland grade"
    assert restored.ratings.list_for_case(cases[0].id)[0].scores == {"grade": 5}
