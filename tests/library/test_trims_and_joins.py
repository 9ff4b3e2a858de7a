"""Trims, joins and splits lose no label and uncover no masked pixel."""

from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phaselib import PhaselibError
from phaselib.decoding.editing import Edit
from phaselib.library import CaseDetails, Library, View
from phaselib.library.cases.creation import RecordingSource
from phaselib.library.job_results import JobResults
from phaselib.library.records import RecordingProperties
from phaselib.library.storage.job_queue import JobQueue
from phaselib.media.redaction import Box
from phaselib.media.validation import Header
from phaselib.timeline import IDLE, Span
from phaselib.workflow.durations import compute_step_durations
from phaselib.workflow.profile import OPERATING_TIME, Profile
from tests.support import create_account, finish_next_analysis
from tests.synthetic import (
    CALOT,
    CHOLECYSTECTOMY,
    CLIP,
    GALLBLADDER_DISSECTION,
    PREP,
    RETRACTION,
    STEPS,
    list_steps,
    make_canonical_timeline,
    make_timeline,
)

PART_DURATIONS_S = (20.04, 30.0, 24.48)
BOXES = (Box(0, 0, 0.2, 0.1), Box(0.5, 0.5, 1, 1), Box(0.1, 0.8, 0.3, 0.9))
OPERATIONS = ("trim", "untrim", "join", "split", "reorder", "correct", "confirm")


def add_case(view, name, timeline, confirmed=True):
    """Add a case for a file that is never decoded, with `timeline` as its draft."""
    (path := view._library.root.parent / name).write_text(name)
    file = RecordingSource(name, name, path, None, Header(timeline.duration_s, 25))
    case_id = view.recording_importer.add(file, CaseDetails("cholecystectomy"), check=False).case_id
    finish_next_analysis(view._library, timeline, timeline.duration_s)
    if confirmed:
        view.revisions.store(view.get_case(case_id), timeline)
    return case_id


def finish_inspections(library):
    while job := JobQueue(library).claim("scan"):
        results = JobResults(library, job)
        lengths_s = tuple(part.duration_s for part in results.case.parts)
        results.save_properties(RecordingProperties(lengths_s, False, False, ()))
        JobQueue(library).end(job, "done")


def correct(view, case_id, *edit):
    session = view.editor.open(view.get_case(case_id))
    return view.editor.edit(case_id, session.version, session.work, Edit(*edit))


def confirm(view, case_id):
    session = view.editor.open(view.get_case(case_id))
    view.editor.confirm(case_id, session.version, session.work, False)


def get_stored_timeline(view, case):
    return next(r.timeline for r in view.revisions.list_history(case) if r.id == case.revision)


def list_seconds(case):
    """Yield each file's name, a time in that file, and the same time on the case's clock."""
    starts_s = accumulate((part.duration_s for part in case.parts), initial=0)
    for part, start_s in zip(case.parts, starts_s, strict=False):
        for second in range(int(part.duration_s)):
            yield part.name, second + 0.37, start_s + second + 0.37


def read_labels(case, timeline, span=None):
    return {
        (name, file_s): str(timeline.get_steps_at(case_s)) if case_s < timeline.duration_s else IDLE
        for name, file_s, case_s in list_seconds(case)
        if span is None or span.contains(case_s)
    }


def list_hidden_seconds(case):
    return {
        (name, file_s)
        for name, file_s, case_s in list_seconds(case)
        if case.redaction.is_blanked(case_s)
    }


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from(OPERATIONS), *[st.integers(0, 99)] * 3), min_size=4, max_size=14
    )
)
@pytest.mark.slow
def test_case_keeps_confirmed_labels_and_masks_after_any_operation_sequence(operations):
    with TemporaryDirectory() as directory:
        view = View(library := Library(Path(directory, "library")))
        labels, boxes, blanked = {}, {}, set()
        for number, duration_s in enumerate(PART_DURATIONS_S):
            steps = [(STEPS[2 * number], 6), (IDLE, 3), (STEPS[2 * number + 1], duration_s - 9)]
            case_id = add_case(view, name := f"{number}.mp4", timeline := make_timeline(*steps))
            view.masks.assign([case_id], view.masks.save(None, name, [BOXES[number]]))
            view.edit([case_id], blanked=[Span(4, 7 + number)])
            labels |= read_labels(case := view.get_case(case_id), timeline)
            boxes[name] = BOXES[number]
            blanked |= list_hidden_seconds(case)
        pending = {}  # by case id, the labels that unconfirmed corrections have changed

        for operation, first, second, third in operations:
            cases = sorted(view.list_cases(), key=lambda case: case.parts[0].name)
            case, other = cases[first % len(cases)], cases[second % len(cases)]
            hidden_before = set().union(*map(list_hidden_seconds, cases))
            try:
                if operation == "trim":
                    start_s = case.duration_s * second / 200
                    view.parts.trim(case, Span(start_s, start_s + 2 + third / 2))
                elif operation == "untrim":
                    view.parts.trim(case, None)
                elif operation == "join":
                    view.parts.join([case.id, other.id])
                elif operation == "split":
                    view.parts.split(case)
                elif operation == "reorder":
                    view.parts.reorder(case, [part.id for part in (*case.parts[1:], case.parts[0])])
                elif operation == "correct":
                    time_s = case.start_s + (case.end_s - case.start_s) * second / 100
                    session = correct(view, case.id, "split", time_s, STEPS[third % len(STEPS)])
                    pending[case.id] = pending.get(case.id, {}) | read_labels(
                        case, session.work.timeline, Span(case.start_s, case.end_s)
                    )
                else:
                    confirm(view, case.id)
                    labels |= pending.pop(case.id, {})
            except PhaselibError as error:
                assert "is correcting" in str(error) or "at least one step" in str(error)
            finish_inspections(library)

            cases = view.list_cases()
            hidden = set().union(*map(list_hidden_seconds, cases))
            stored = (read_labels(case, get_stored_timeline(view, case)) for case in cases)
            assert {
                key: step for case_labels in stored for key, step in case_labels.items()
            } == labels
            assert all(case.confirmed for case in cases)
            assert all(
                boxes[part.name] in case.redaction.boxes for case in cases for part in case.parts
            )
            assert blanked <= hidden
            if operation not in ("trim", "untrim"):
                assert hidden_before <= hidden


def test_join_keeps_trimmed_steps_trim_and_earlier_revisions(view):
    first_id = add_case(view, "a.mp4", make_timeline((PREP, 60), (CALOT, 40)))
    second_id = add_case(view, "b.mp4", make_timeline((GALLBLADDER_DISSECTION, 50)))
    view.revisions.store(
        view.get_case(second_id), make_timeline((CLIP, 20), (GALLBLADDER_DISSECTION, 30))
    )
    view.parts.trim(view.get_case(first_id), Span(70, 100))
    case = view.get_case(view.parts.join([first_id, second_id]))
    current, *earlier = view.revisions.list_history(case)
    assert case.trim == Span(70, 150)
    assert current.timeline == make_timeline(
        (PREP, 60), (CALOT, 40), (CLIP, 20), (GALLBLADDER_DISSECTION, 30)
    )
    assert (True, [PREP, CALOT, GALLBLADDER_DISSECTION]) in [
        (r.confirmed, list_steps(r.timeline)) for r in earlier
    ]


def test_join_keeps_masks_of_both_cases_and_their_later_changes(view):
    case_ids = [add_case(view, name, make_timeline((PREP, 10))) for name in "ab"]
    for case_id, box in zip(case_ids, BOXES, strict=False):
        view.masks.assign([case_id], mask_id := view.masks.save(None, case_id, [box]))
    joined_id = view.parts.join(case_ids)
    view.masks.save(mask_id, "Second", BOXES[1:])
    assert view.get_case(joined_id).redaction.boxes == BOXES


def test_find_joined_maps_timestamp_after_reorder(view):
    first_id, second_id = (add_case(view, name, make_timeline((PREP, 30))) for name in "ab")
    case = view.get_case(view.parts.join([first_id, second_id]))
    assert view.parts.find_joined(second_id, 5) == (case, 35)
    view.parts.reorder(case, [part.id for part in case.parts[::-1]])
    assert view.parts.find_joined(second_id, 5)[1] == 5


def test_find_joined_hides_case_from_other_trainee(library, view):
    case_ids = [add_case(view, name, make_timeline((PREP, 30))) for name in "ab"]
    view.parts.join(case_ids)
    create_account(library, "Admin A", "administrator")
    assert create_account(library, "Trainee A", "trainee").parts.find_joined(case_ids[1], 5) is None


def test_reorder_rejects_stale_order(view):
    case = view.get_case(
        view.parts.join([add_case(view, name, make_timeline((PREP, 9))) for name in "abc"])
    )
    first, second, third = (part.id for part in case.parts)
    view.parts.reorder(case, [second, first, third])
    with pytest.raises(PhaselibError, match="has changed"):
        view.parts.reorder(case, [first, third, second])


@pytest.mark.parametrize("confirmed", [True, False])
def test_confirm_of_trimmed_case_keeps_steps_outside_trim(view, confirmed):
    case_id = add_case(view, "a.mp4", make_canonical_timeline(), confirmed)
    view.parts.trim(view.get_case(case_id), trim := Span(100, 380))
    if not confirmed:
        finish_next_analysis(view._library, make_canonical_timeline().apply_trim(trim), 590)
    correct(view, case_id, "move", 210, IDLE, 200)
    confirm(view, case_id)
    view.parts.trim(view.get_case(case_id), None)
    timeline = view.get_case(case_id).timeline
    assert replace(timeline, doubts=()) == make_canonical_timeline(60, 140, 80, 120, 60, 70, 60)
    assert bool(timeline.doubts) != confirmed


def test_edit_from_session_opened_before_untrim_keeps_steps_outside_trim(view):
    case_id = add_case(view, "a.mp4", make_canonical_timeline())
    view.parts.trim(view.get_case(case_id), Span(100, 380))
    session = view.editor.open(view.get_case(case_id))
    view.parts.trim(view.get_case(case_id), None)
    session = view.editor.edit(case_id, session.version, session.work, Edit("move", 210, IDLE, 200))
    assert session.work.timeline == make_canonical_timeline(60, 140, 80, 120, 60, 70, 60)


def test_edit_from_second_session_merges_unconfirmed_edits_of_first(view):
    case_id = add_case(view, "a.mp4", make_timeline((PREP, 40), (CALOT, 60)))
    second_tab = view.editor.open(view.get_case(case_id))
    correct(view, case_id, "split", 20, GALLBLADDER_DISSECTION)
    merged = view.editor.edit(case_id, second_tab.version, second_tab.work, Edit("split", 80, CLIP))
    assert list_steps(view.editor.open(view.get_case(case_id)).work.timeline) == [
        PREP,
        GALLBLADDER_DISSECTION,
        CALOT,
        CLIP,
    ]
    assert merged.overtaken
    assert view.editor.discard(case_id, second_tab.version).unsaved


def test_change_procedure_deletes_manual_labels_only_with_discard_labels(view):
    case_id = add_case(view, "a.mp4", make_timeline((PREP, 40)), confirmed=False)
    correct(view, case_id, "split", 20, GALLBLADDER_DISSECTION)
    with pytest.raises(PhaselibError, match="labels made by hand"):
        view.change_procedure(case_id, "cataract")
    assert view.editor.open(view.get_case(case_id)).unsaved
    view.change_procedure(case_id, "cataract", discard_labels=True)
    assert view.get_case(case_id).procedure == "cataract"


def test_apply_trim_marks_removed_steps_not_assessed_and_shortened_steps_cut_off():
    durations = compute_step_durations(
        make_canonical_timeline().apply_trim(Span(20, 380)), CHOLECYSTECTOMY
    )
    assert [step for step in STEPS if durations[step].cut_off] == [PREP, GALLBLADDER_DISSECTION]
    assert [step for step in STEPS if not durations[step].assessed] == list(STEPS[4:])


def test_apply_trim_cuts_off_no_step_when_removing_second_operation():
    both = make_timeline(
        *[(segment.step, segment.duration_s) for segment in make_canonical_timeline().segments] * 2
    )
    assert (
        Profile(both.apply_trim(Span(0, 590)), CHOLECYSTECTOMY).get_durations_s(False)[
            OPERATING_TIME
        ]
        == 590
    )


def test_split_marks_steps_in_other_file_not_assessed(view):
    case_ids = [add_case(view, step, make_timeline((step, 30))) for step in (PREP, RETRACTION)]
    view.parts.split(view.get_case(view.parts.join(case_ids)))
    timeline = view.get_case(case_ids[0]).timeline
    assert timeline.not_assessed == (RETRACTION,)
