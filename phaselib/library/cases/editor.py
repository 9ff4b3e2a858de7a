"""Editing of a case's timeline. Each edit is saved, and confirming creates a revision.

The edit state is stored for the untrimmed recording, and returned with the case's trim applied.
"""

import hashlib
import sqlite3
from dataclasses import dataclass, replace

from phaselib.decoding import editing
from phaselib.decoding.editing import DecoderInputs, Edit, EditState
from phaselib.errors import PhaselibError
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.cases import queries
from phaselib.library.cases.evidence import get_case_prior, load_evidence
from phaselib.library.cases.revisions import add_revision, fetch_timeline
from phaselib.library.records import Case
from phaselib.procedures import Procedure, ProcedureRegistry
from phaselib.serialization import from_json, to_json
from phaselib.timeline import IDLE, Segment, Timeline, UncertainSpan, has_gaps

_MIN_EXTENSION_S = 5


@dataclass(frozen=True)
class EditSession:
    """A viewer's edits of a case."""

    revision: int | None
    """The id of the revision that the edits are based on."""
    version: str
    """A hash of the revision, the trim and the stored edits. An edit in any tab changes it."""
    work: EditState
    unsaved: bool
    overtaken: bool = False
    """The case changed since the viewer loaded it, and the edits are rebased on the new steps."""


@dataclass(frozen=True)
class _EditContext:
    case: Case
    procedure: Procedure
    base: Timeline
    version: str
    edit_state: EditState
    """Covers the untrimmed recording, as does `base`."""
    is_stale: bool

    @property
    def trimmed_edit_state(self) -> EditState:
        return self.edit_state.apply_trim(self.case.trim)

    @property
    def is_modified(self) -> bool:
        has_changed_steps = _list_steps(self.edit_state.timeline) != _list_steps(self.base)
        return bool(self.edit_state.constraints) or has_changed_steps

    def with_trimmed_edit_state(self, edit_state: EditState) -> _EditContext:
        _check_steps(self.procedure, edit_state)
        return replace(self, edit_state=self.edit_state.splice(edit_state, self.case.trim))

    def to_session(self) -> EditSession:
        edit_state, revision = self.trimmed_edit_state, self.case.revision
        return EditSession(revision, self.version, edit_state, self.is_modified, self.is_stale)


class Editor(ViewerScopedStore):
    """Edits timelines with optimistic concurrency control.

    Methods take the `version` that the caller last received, and the caller's `edit_state` for it.
    If `version` is stale, the stored state is used, so no tab overwrites another's edits.
    """

    def open(self, case: Case) -> EditSession | None:
        """Return the viewer's session, or None until `case` has a procedure and a duration."""
        if not _get_base_timeline(case, self._library.procedures):
            return None
        with self._begin_read_as_viewer(case.id) as db:
            return self._load(db, case).to_session()

    def discard(self, case_id: str, version: str) -> EditSession:
        """Discard the viewer's edits, unless `version` is stale."""
        with self._begin_write_as_editor(case_id) as db:
            context = self._resume(db, case_id, version, None)
            if not context.is_stale:
                context = self._store(db, replace(context, edit_state=EditState(context.base)))
        return context.to_session()

    def edit(
        self, case_id: str, version: str, edit_state: EditState, edit: Edit | None
    ) -> EditSession:
        """Apply `edit` and save the result. If `edit` is None, as after an undo, only save."""
        while True:  # decoding is too slow for a write transaction
            with self._begin_read_as_viewer(case_id) as db:
                context = self._resume(db, case_id, version, edit_state)
            if edit:
                decoder_inputs = (
                    self._get_decoder_inputs(context.case) if edit.needs_decoding else None
                )
                _check_steps(context.procedure, context.edit_state, edit.step)
                context = context.with_trimmed_edit_state(
                    editing.apply_edit(context.trimmed_edit_state, edit, decoder_inputs)
                )
            with self._begin_write_as_editor(case_id) as db:
                if not self._resume(db, case_id, context.version, None).is_stale:
                    return self._store(db, context).to_session()

    def rank_review_times(
        self, case_id: str, version: str, edit_state: EditState
    ) -> tuple[float, ...]:
        """Return the times in seconds that are most useful to review. Only a draft has any."""
        with self._begin_read_as_viewer(case_id) as db:
            context = self._resume(db, case_id, version, edit_state)
        edit_state = context.trimmed_edit_state
        decoder_inputs = None if edit_state.is_cleared else self._get_decoder_inputs(context.case)
        return (
            decoder_inputs.decode(
                edit_state.timeline.duration_s, edit_state.constraints
            ).review_times_s
            if decoder_inputs
            else ()
        )

    def confirm(
        self, case_id: str, version: str, edit_state: EditState, is_complete: bool
    ) -> EditSession:
        """Store `edit_state` as a confirmed revision, unless `version` is stale.

        A stale session is returned for another review. `is_complete` also confirms the steps that
        the model does not assess.
        """
        with self._begin_write_as_editor(case_id) as db:
            context = self._resume(db, case_id, version, edit_state)
            if not context.is_stale:
                self._add_revision(db, context, is_complete)
                context = self._store(db, replace(context, edit_state=EditState(context.base)))
        return context.to_session()

    def _load(self, db: sqlite3.Connection, case: Case | None) -> _EditContext:
        if not (case and (base := _get_base_timeline(case, self._library.procedures))):
            raise PhaselibError("This case has been deleted, or has no steps to correct yet.")
        row = db.execute(
            "SELECT revision, work, trimmed FROM unsaved_work WHERE case_id = ? AND person_id = ?",
            (case.id, self._viewer.id),
        ).fetchone()
        identity = (case.procedure, case.revision, case.trim, base.duration_s, row and tuple(row))
        version = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
        procedure = self._library.procedures.load(base.procedure)
        if not row:
            return _EditContext(case, procedure, base, version, EditState(base), is_stale=False)
        edit_state = from_json(EditState, row["work"])
        _check_steps(procedure, edit_state)
        original_base = None
        if row["revision"] is not None:
            original_base = _extend_timeline(
                fetch_timeline(db, case.id, row["revision"]) or base, case.duration_s
            )
        edit_state = EditState(original_base or base).splice(edit_state, queries.parse_trim(row))
        is_stale = (row["revision"], edit_state.timeline.duration_s) != (
            case.revision,
            base.duration_s,
        )
        edit_state = (
            editing.rebase_edits(edit_state, original_base, base) if is_stale else edit_state
        )
        return _EditContext(case, procedure, base, version, edit_state, is_stale)

    def _resume(
        self, db: sqlite3.Connection, case_id: str, version: str, edit_state: EditState | None
    ) -> _EditContext:
        context = self._load(db, queries.fetch_case(self._library, db, case_id))
        if edit_state and edit_state.timeline.procedure != context.case.procedure:
            raise PhaselibError("This case's procedure has been changed. Reload the page.")
        context = replace(context, is_stale=version != context.version)
        return (
            context.with_trimmed_edit_state(edit_state)
            if edit_state and not context.is_stale
            else context
        )

    def _store(self, db: sqlite3.Connection, context: _EditContext) -> _EditContext:
        key = (context.case.id, self._viewer.id)
        db.execute("DELETE FROM unsaved_work WHERE case_id = ? AND person_id = ?", key)
        if context.is_modified:
            row = (*key, context.case.revision, to_json(context.edit_state))
            db.execute("INSERT INTO unsaved_work VALUES (?, ?, ?, ?, NULL)", row)
        stored_context = self._load(db, queries.fetch_case(self._library, db, context.case.id))
        return replace(stored_context, is_stale=context.is_stale)

    def _add_revision(
        self, db: sqlite3.Connection, context: _EditContext, is_complete: bool
    ) -> None:
        case, timeline = context.case, context.edit_state.timeline
        if not context.trimmed_edit_state.timeline.list_occurrences():
            raise PhaselibError("Mark at least one step first.")
        is_untouched = case.untrimmed_timeline and _list_steps(timeline) == _list_steps(
            context.base
        )
        if case.untrimmed_timeline and is_untouched:
            timeline = case.untrimmed_timeline
        elif (
            context.edit_state.is_cleared or not case.timeline
        ):  # no gaps means idle time is unmarked
            has_idle_gaps = has_gaps(timeline.segments)
            timeline = replace(timeline, marks_idle=timeline.marks_idle and has_idle_gaps)
        timeline = replace(
            timeline,
            doubts=_list_unreviewed_spans(case, timeline),
            not_assessed=() if is_complete else timeline.not_assessed,
            out_of_view=context.base.out_of_view,
        )
        if not (case.confirmed and timeline == case.untrimmed_timeline):
            model = case.model if is_untouched else None
            add_revision(db, case.id, timeline, model=model, confirmed_by=self._viewer.id)

    def _get_decoder_inputs(self, case: Case) -> DecoderInputs | None:
        """Return the draft's prior and evidence, or None if the case cannot be decoded.

        A confirmed timeline is never decoded again.
        """
        if (
            case.confirmed
            or not case.timeline
            or not (prior := get_case_prior(self._library, case))
        ):
            return None
        evidence = list(load_evidence(self._library, case.id).values())
        decoder_inputs = DecoderInputs(prior, evidence, case.start_s, case.timeline.out_of_view)
        return decoder_inputs if evidence else None


def _get_base_timeline(case: Case, procedures: ProcedureRegistry) -> Timeline | None:
    """Return the untrimmed timeline of `case`, or an all-idle one, spanning its recording."""
    if case.untrimmed_timeline:
        return _extend_timeline(case.untrimmed_timeline, case.duration_s)
    if not (case.procedure and case.duration_s):
        return None
    idle_segments = (Segment(0, case.duration_s, IDLE),)
    return Timeline(case.procedure, idle_segments, procedures.load(case.procedure).marks_idle)


def _extend_timeline(timeline: Timeline, duration_s: float | None) -> Timeline:
    """Pad `timeline` with idle time to `duration_s`, if it is `_MIN_EXTENSION_S` short or more."""
    if not duration_s or duration_s - timeline.duration_s < _MIN_EXTENSION_S:
        return timeline
    *leading_segments, last = timeline.segments
    idle_tail = Segment(last.start_s if last.step == IDLE else last.end_s, duration_s, IDLE)
    return replace(timeline, segments=(*leading_segments, *[last] * (last.step != IDLE), idle_tail))


def _list_unreviewed_spans(case: Case, timeline: Timeline) -> tuple[UncertainSpan, ...]:
    """Return the uncertain spans outside the trim, to flag if the trim is later removed.

    For a draft, these are all its steps outside the trim.
    """
    spans = timeline.doubts
    if not case.confirmed:
        segments = (segment for segment in timeline.segments if segment.step != IDLE)
        spans = tuple(
            UncertainSpan(segment.start_s, segment.end_s, "unsure", IDLE) for segment in segments
        )
    return tuple(subspan for span in spans if case.trim for subspan in span.subtract(case.trim))


def _check_steps(procedure: Procedure, edit_state: EditState, *extra_steps: str) -> None:
    steps = {segment.step for segment in edit_state.timeline.segments} | {
        constraint.step for constraint in edit_state.constraints
    }
    if unknown_steps := {*steps, *extra_steps} - {*procedure.step_ids, IDLE}:
        raise procedure.make_label_error(min(unknown_steps))


def _list_steps(timeline: Timeline) -> list[tuple[str, float, bool]]:
    return [(segment.step, segment.end_s, segment.cut_off) for segment in timeline.segments]
