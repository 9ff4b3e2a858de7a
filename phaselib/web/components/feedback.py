"""The comments, ratings and complications that the player's side panels show."""

from typing import Any

from phaselib.library import Case, View
from phaselib.report.outcomes import describe_rater
from phaselib.serialization import serialize
from phaselib.web.urls import make_case_url


def serialize_feedback(view: View, case: Case) -> dict[str, Any] | None:
    """Return the panels' data, or None in presentation mode."""
    if view.presenting:
        return None
    rater_ids = view.ratings.get_rater_ids(case)
    return {
        "comments": serialize(view.comments.list_comments(case.id)),
        "reviewers": _list_reviewers(view, case),
        "roles": list(rater_ids),
        "rubrics": [
            serialize(rubric) | {"id": rubric.id, "is_established": rubric.is_established}
            for rubric in view.ratings.list_rubrics(case.procedure)
        ],
        "ratings": [
            serialize(rating)
            | {
                "rater": describe_rater(view, rating),
                "is_own": rater_ids.get(rating.role) == rating.rater_id,
            }
            for rating in view.ratings.list_for_case(case.id)
        ],
        "can_remove_ratings": view.ratings.can_remove(case),
        "stills": [
            serialize(still)
            | {
                "url": None
                if case.redaction.is_blanked(still.at_s)
                else make_case_url(case, f"rubric-stills/{still.id}")
            }
            for still in view.rubric_stills.list_stills(case)
        ],
        "complications": serialize(view.complications.list_events(case)),
        "complication_names": view.procedures.load(case.procedure).complications
        if case.procedure
        else (),
        "can_record_complications": view.complications.can_record(case),
    }


def _list_reviewers(view: View, case: Case) -> list[dict[str, Any]]:
    """Return those whom the viewer can ask, starting with the most likely."""
    if not case.is_editable:
        return []
    names, last_id = view.roster.get_reviewer_names(), view.comments.get_last_reviewer_id()
    person_ids = sorted(names, key=lambda key: (key != case.supervisor_id, key != last_id))
    return [
        {"id": person_id, "name": names[person_id]}
        for person_id in person_ids
        if person_id not in (view.viewer.id, case.surgeon_id)
    ]
