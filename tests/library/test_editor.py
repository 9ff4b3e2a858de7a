from dataclasses import replace

import pytest

from phaselib import PhaselibError
from phaselib.decoding.editing import Edit, EditState
from phaselib.timeline import IDLE, Span
from tests.support import create_account, finish_next_analysis
from tests.synthetic import (
    CALOT,
    CLIP,
    GALLBLADDER_DISSECTION,
    PREP,
    STEPS,
    list_steps,
    make_evidence,
    make_timeline,
)

DRAFT = make_timeline((PREP, 4), (CALOT, 6))


@pytest.fixture
def analyse(view, library):
    def finish(case_id, timeline=None):
        view.analyze([case_id])
        evidence = timeline and {"video": make_evidence(timeline, STEPS)}
        finish_next_analysis(library, timeline, 10, evidence, ["short"], ["weak"])
        return view.get_case(case_id)

    return finish


def apply_change(view, case, *edits):
    session = view.editor.open(case)
    for edit in edits:
        session = view.editor.edit(case.id, session.version, session.work, Edit(*edit))
    return session


def confirm(view, case, session, complete=False):
    return view.editor.confirm(case.id, session.version, session.work, complete)


def test_edit_stores_unconfirmed_state_without_changing_case(view, add_case, analyse):
    case = analyse(add_case(), DRAFT)
    session = apply_change(view, case, ("starts", 8, CLIP))
    assert list_steps(session.work.timeline) == [PREP, CALOT, CLIP]
    assert view.get_case(case.id) == case
    assert view.editor.open(case) == session
    assert session.unsaved
    assert view.editor.discard(case.id, session.version).work == EditState(DRAFT)
    assert view.editor.open(case).work == EditState(DRAFT)


def test_take_back_restores_confirmed_draft(view, add_case, analyse):
    case = analyse(add_case(), DRAFT)
    confirm(view, case, view.editor.open(case))
    assert (case.warnings, view.get_case(case.id).warnings) == (("short", "weak"), ("short",))
    view.revisions.revert_to_draft(view.get_case(case.id))
    assert view.get_case(case.id) == case


def test_confirm_rejects_session_of_outdated_draft(view, add_case, analyse):
    case = analyse(add_case(), DRAFT)
    session, newer = (
        view.editor.open(case),
        analyse(case.id, make_timeline((GALLBLADDER_DISSECTION, 10))),
    )
    assert confirm(view, case, session).overtaken
    assert view.get_case(case.id) == newer


def test_confirm_merges_concurrent_edits_and_keeps_every_revision(view, add_case, analyse):
    case = analyse(add_case(), DRAFT)
    create_account(view._library, "Admin A", "administrator")
    other = create_account(view._library, "Educator A", "educator")
    first, second = (
        apply_change(view, case, ("move", 4, IDLE, 2)),
        apply_change(other, case, ("split", 8, CLIP)),
    )
    confirm(view, case, first)
    merged = confirm(other, case, second)
    assert merged.overtaken
    assert view.get_case(case.id).timeline == make_timeline((PREP, 2), (CALOT, 8))
    assert not confirm(other, case, merged).unsaved
    history = [revision.timeline for revision in view.revisions.list_history(case)]
    assert history == [make_timeline((PREP, 2), (CALOT, 6), (CLIP, 2)), first.work.timeline, DRAFT]
    with pytest.raises(PhaselibError, match="has changed"):
        view.revisions.store(case, DRAFT)


def test_edit_does_not_redecode_confirmed_timeline(view, add_case, analyse):
    case = analyse(add_case(), DRAFT)
    confirm(view, case, apply_change(view, case, ("relabel", 1, GALLBLADDER_DISSECTION)))
    assert (
        list_steps(apply_change(view, view.get_case(case.id), ("starts", 8, CLIP)).work.timeline)[0]
        == GALLBLADDER_DISSECTION
    )


@pytest.mark.parametrize("complete", [False, True])
def test_confirm_keeps_steps_not_assessed_unless_complete(view, add_case, analyse, complete):
    case = analyse(
        add_case(),
        replace(DRAFT, not_assessed=(CLIP, GALLBLADDER_DISSECTION), out_of_view=(Span(0, 1),)),
    )
    confirm(view, case, apply_change(view, case, ("split", 8, CLIP)), complete)
    timeline = view.get_case(case.id).timeline
    assert (timeline.not_assessed, timeline.out_of_view) == (
        (GALLBLADDER_DISSECTION,) * (not complete),
        (Span(0, 1),),
    )


def test_confirm_rejects_timeline_without_steps(view, add_case, analyse):
    case = analyse(add_case(procedure="cataract"))
    with pytest.raises(PhaselibError, match="at least one step"):
        confirm(view, case, view.editor.open(case))


def test_edit_rejects_step_of_other_procedure(view, add_case, analyse):
    case = analyse(add_case(procedure="cataract"))
    with pytest.raises(PhaselibError, match="not a cataract step"):
        apply_change(view, case, ("starts", 1, CLIP))


def test_confirm_marks_no_idle_for_labels_without_ends(view, add_case, analyse):
    case = analyse(add_case(procedure="cataract"))
    keys = [
        ("starts", at, name) for at, name in enumerate(("create_wound", "injection", "place_lens"))
    ]
    confirm(view, case, apply_change(view, case, *keys))
    assert not view.get_case(case.id).timeline.marks_idle
