from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from phaselib.decoding.editing import DecoderInputs, Edit, EditState, apply_edit, rebase_edits
from phaselib.decoding.prior import Prior
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.serialization import from_json, to_json
from phaselib.timeline import IDLE, Span
from tests.synthetic import (
    CALOT,
    CATARACT,
    CATARACT_TIMELINE,
    CHOLECYSTECTOMY,
    CLEAN,
    CLIP,
    GALLBLADDER_DISSECTION,
    PACKAGING,
    PREP,
    STEPS,
    list_steps,
    make_canonical_timeline,
    make_evidence,
    make_timeline,
)

PRIOR = Prior.fit(CHOLECYSTECTOMY, [make_canonical_timeline()])
THREE = make_timeline((PREP, 10), (CALOT, 20), (CLIP, 10))


def apply_edits(timeline, *edits, basis=None):
    work = EditState(timeline)
    for edit in edits:
        work = apply_edit(work, Edit(*edit), basis)
    return work.timeline


def make_draft(observed, strength=0.3):
    basis = DecoderInputs(PRIOR, [make_evidence(observed, STEPS, strength)])
    return basis.decode(observed.duration_s).timeline, basis


def get_starts_s(timeline):
    return {segment.step: segment.start_s for segment in timeline.segments}


@pytest.mark.parametrize(
    ("edit", "parts"),
    [
        (("move", 10, IDLE, 14.5), [(PREP, 14.5), (CALOT, 15.5), (CLIP, 10)]),
        (("move", 30, IDLE, 12), [(PREP, 10), (CALOT, 2), (CLIP, 28)]),
        (("move", 10, IDLE, 99), [(PREP, 30), (CLIP, 10)]),
        (
            ("relabel", 15, GALLBLADDER_DISSECTION),
            [(PREP, 10), (GALLBLADDER_DISSECTION, 20), (CLIP, 10)],
        ),
        (("relabel", 15, PREP), [(PREP, 30), (CLIP, 10)]),
        (
            ("split", 15, GALLBLADDER_DISSECTION),
            [(PREP, 10), (CALOT, 5), (GALLBLADDER_DISSECTION, 15), (CLIP, 10)],
        ),
        (("starts", 25, CLIP), [(PREP, 10), (CALOT, 15), (CLIP, 15)]),
        (("starts", 33, CLIP), [(PREP, 10), (CALOT, 23), (CLIP, 7)]),
        (("starts", 3, PREP), [(IDLE, 3), (PREP, 7), (CALOT, 20), (CLIP, 10)]),
        (
            ("starts", 10.01, GALLBLADDER_DISSECTION),
            [(PREP, 10), (GALLBLADDER_DISSECTION, 20), (CLIP, 10)],
        ),
    ],
)
def test_apply_edit_without_evidence_changes_only_edited_span(edit, parts):
    assert apply_edits(THREE, edit) == make_timeline(*parts)


def test_apply_edit_builds_timeline_from_starts_and_ends():
    keys = [("starts", segment.start_s, segment.step) for segment in CATARACT_TIMELINE.segments[1:]]
    assert apply_edits(make_timeline((IDLE, 60), procedure=CATARACT), *keys) == CATARACT_TIMELINE


def test_apply_edit_cuts_off_only_first_or_last_step():
    cut = apply_edits(THREE, ("cut_off", 39), ("cut_off", 15), ("move", 30, IDLE, 35))
    assert [segment.cut_off for segment in cut.segments] == [False, False, True]


def test_apply_edit_restores_missed_step_from_one_constraint():
    truth = make_canonical_timeline()
    draft, basis = make_draft(truth)
    blind = replace(basis.evidence[0], rates=basis.evidence[0].rates.copy())
    blind.rates[5, [4, 5]] = 0, -0.05  # cleaning looks a little more like packaging
    basis = DecoderInputs(PRIOR, [blind])
    draft = basis.decode(truth.duration_s).timeline.assign_step(Span(460, 530), PACKAGING)
    assert CLEAN not in list_steps(draft)
    marked = apply_edits(draft, ("is", 470, CLEAN), basis=basis)
    assert list_steps(marked) == list(STEPS)
    assert compute_accuracy(marked, truth) > 0.97


def test_apply_edit_keeps_last_of_two_starts():
    draft, basis = make_draft(make_canonical_timeline())
    for first_s, second_s in ((190, 200), (200, 190), (225, 215)):
        marked = apply_edits(
            draft, ("starts", first_s, CLIP), ("starts", second_s, CLIP), basis=basis
        )
        assert list_steps(marked) == list(STEPS)
        assert get_starts_s(marked)[CLIP] == second_s


def test_apply_edit_start_overrides_move_but_not_later_constraint():
    draft, basis = make_draft(make_canonical_timeline())
    marked = apply_edits(draft, ("move", 210, IDLE, 200), ("starts", 185, CLIP), basis=basis)
    assert list_steps(marked) == list(STEPS)
    assert get_starts_s(marked)[CLIP] == 185
    marked = apply_edits(draft, ("is", 170, CALOT), ("starts", 100, CLIP), basis=basis)
    assert marked.get_steps_at([99, 100, 170]).tolist() == [CALOT, CLIP, CALOT]


def test_apply_edit_keeps_moved_boundary_and_idle_when_redecoding():
    draft, basis = make_draft(make_canonical_timeline())
    edits = ("move", 60, IDLE, 41.3), ("starts", 580, IDLE), ("is", 300, GALLBLADDER_DISSECTION)
    marked = apply_edits(draft, *edits, basis=basis)
    assert (get_starts_s(marked)[CALOT], get_starts_s(marked)[IDLE]) == (41.3, 580)


def test_apply_edit_keeps_timeline_metadata_when_redecoding():
    draft, basis = make_draft(make_canonical_timeline())
    draft = replace(draft, not_assessed=("unknown",), out_of_view=(Span(0, 5),))
    marked = apply_edits(draft, ("cut_off", 0), ("is", 300, GALLBLADDER_DISSECTION), basis=basis)
    assert marked.segments[0].cut_off
    assert not marked.segments[-1].cut_off
    assert (marked.not_assessed, marked.out_of_view) == (draft.not_assessed, draft.out_of_view)


def test_apply_edit_at_suggested_review_times_corrects_misplaced_boundary():
    truth = make_canonical_timeline()
    draft, basis = make_draft(make_canonical_timeline(60, 150, 70, 90, 90, 70, 60), strength=0.1)
    work = EditState(draft)
    for _ in range(12):
        at_s = basis.decode(590, work.constraints).review_times_s[0]
        work = apply_edit(work, Edit("is", at_s, str(truth.get_steps_at(at_s))), basis)
    assert abs(get_starts_s(draft)[PACKAGING] - 400) > 25
    assert abs(get_starts_s(work.timeline)[PACKAGING] - 400) < 8


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["is", "starts", "relabel", "split", "move", "cut_off"]),
            st.floats(-5, 45),
            st.sampled_from([*STEPS, IDLE]),
            st.floats(-5, 45),
        ),
        min_size=1,
        max_size=6,
    ),
    st.booleans(),
)
def test_apply_edit_keeps_duration_and_constraints_for_any_edits(edits, decoding):
    work, basis = EditState(THREE), make_draft(THREE, strength=20)[1] if decoding else None
    for edit in edits:
        work = apply_edit(work, Edit(*edit), basis)
    assert work.timeline.duration_s == 40
    for mark in work.constraints:
        assert work.timeline.get_steps_at((mark.start_s + mark.end_s) / 2) == mark.step
    kind, at_s, step, _ = edits[-1]
    if kind in ("is", "relabel", "split"):
        assert work.timeline.get_steps_at(min(max(at_s, 0), 39.9)) == step
    assert from_json(EditState, to_json(work)) == work


def test_rebase_edits_merges_concurrent_changes():
    edited, concurrent = (
        apply_edits(THREE, ("move", 10, IDLE, 5)),
        apply_edits(THREE, ("relabel", 35, GALLBLADDER_DISSECTION)),
    )
    assert rebase_edits(EditState(edited), THREE, concurrent).timeline == make_timeline(
        (PREP, 5), (CALOT, 25), (GALLBLADDER_DISSECTION, 10)
    )


def test_rebase_edits_keeps_manual_idle_time_on_new_draft():
    edited = make_timeline((PREP, 5), (IDLE, 2), (GALLBLADDER_DISSECTION, 5), (IDLE, 28))
    assert list_steps(rebase_edits(EditState(edited), None, THREE).timeline) == [
        PREP,
        IDLE,
        GALLBLADDER_DISSECTION,
        CALOT,
        CLIP,
    ]


def make_cataract_basis(strength):
    steps = [step.id for step in CATARACT.steps if not step.optional]
    parts = (part for step in steps for part in ((step, 40), (IDLE, 6)))
    truth = make_timeline(*parts, procedure=CATARACT)
    evidence = make_evidence(truth, CATARACT.step_ids, strength)
    return truth, DecoderInputs(Prior.fit(CATARACT, [truth]), [evidence])


@given(
    st.sampled_from(CATARACT.step_ids[:-1]),
    st.floats(0, 380),
    st.floats(0.5, 200),
    st.sampled_from([0.3, 20, None]),
)
def test_apply_edit_start_then_end_gives_exact_occurrence(step, start_s, length_s, strength):
    truth, basis = make_cataract_basis(strength or 1)
    end_s = min(start_s + length_s, 410)
    edits = ("starts", start_s, step), ("starts", end_s, IDLE)
    timeline = apply_edits(truth, *edits, basis=basis if strength else None)
    segment = next(s for s in timeline.segments if s.contains((start_s + end_s) / 2))
    assert segment.step == step
    assert segment.start_s == pytest.approx(start_s, abs=0.1)
    assert segment.end_s == end_s


def test_apply_edit_second_end_does_not_extend_step():
    draft, basis = make_draft(make_canonical_timeline())
    edits = ("starts", 20, PACKAGING), ("starts", 30, IDLE), ("starts", 300, IDLE)
    assert apply_edits(draft, *edits, basis=basis).get_steps_at([25, 100]).tolist() == [
        PACKAGING,
        CALOT,
    ]


@given(st.sampled_from([0.3, 3, 20]), st.lists(st.floats(100, 265), min_size=1, max_size=3))
@example(0.3, [134.25, 134.5])
@example(0.3, [238.25, 238.5])
@example(0.3, [211.0, 212.0, 100.0])
def test_apply_edit_start_moves_boundary_against_any_evidence(strength, starts_s):
    draft, basis = make_draft(make_canonical_timeline(), strength)
    marked = apply_edits(draft, *(("starts", start_s, CLIP) for start_s in starts_s), basis=basis)
    assert (list_steps(marked), get_starts_s(marked)[CLIP]) == (list(STEPS), starts_s[-1])


def test_apply_edit_clear_removes_steps_and_disables_decoding():
    draft, basis = make_draft(make_canonical_timeline())
    cleared = apply_edits(draft, ("clear", 0), ("starts", 100, PACKAGING), basis=basis)
    assert cleared == make_timeline((IDLE, 100), (PACKAGING, 490))


def test_apply_edit_later_start_extends_preceding_idle_time():
    truth, basis = make_cataract_basis(20)
    step = truth.list_occurrences()[2]
    timeline = apply_edits(truth, ("starts", step.start_s + 10, step.step), basis=basis)
    assert list_steps(timeline) == list_steps(truth)
    assert timeline.list_occurrences()[2].start_s == step.start_s + 10
