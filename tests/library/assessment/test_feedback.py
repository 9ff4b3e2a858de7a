"""Requests for a review, replies, unread marks and complications."""

import datetime

import pytest

from phaselib.errors import PhaselibError
from phaselib.library import CaseFilter
from phaselib.library.access.permissions import PermissionDeniedError
from phaselib.library.assessment.complications import ComplicationEvent
from tests.support import insert_case_row
from tests.synthetic import make_canonical_timeline


def list_texts(comments):
    return [comment.text for comment in comments]


def test_request_review_lets_supervisor_open_and_rate_but_not_edit(case, trainee, supervisor):
    assert supervisor.get_case(case.id) is None
    trainee.comments.request_review(case, 70, "Too close?", supervisor.viewer.id)
    assert supervisor.get_case(case.id).supervisor_id == supervisor.viewer.id
    assert not supervisor.get_case(case.id).is_editable
    assert supervisor.ratings.get_rater_ids(case) == {"supervisor": supervisor.viewer.id}
    [request] = supervisor.inbox.list_requests_to_answer()
    assert (request.at_s, request.text, request.author) == (70, "Too close?", "Trainee A")


def test_reply_of_reviewer_answers_request_and_is_unread_until_read(case, trainee, supervisor):
    request_id = trainee.comments.request_review(case, 70, "Too close?", supervisor.viewer.id)
    trainee.comments.reply(case, request_id, "Or too deep?")
    assert list_texts(trainee.inbox.list_unanswered_sent_requests()) == ["Too close?"]
    reply_id = supervisor.comments.reply(case, request_id, "No.")
    assert supervisor.inbox.list_requests_to_answer() == []
    assert list_texts(trainee.inbox.list_unread_comments()) == ["No."]
    trainee.comments.mark_read(case, [reply_id])
    assert trainee.inbox.list_unread_comments() == []


def test_reply_of_bystander_leaves_request_open(case, trainee, supervisor, peer):
    request_id = trainee.comments.request_review(case, 70, "Too close?", supervisor.viewer.id)
    trainee.sharing.share(case, [peer.viewer.id])
    peer.comments.reply(case, request_id, "I think so.")
    with pytest.raises(PermissionDeniedError):
        peer.comments.set_answered(case, request_id, True)
    assert len(supervisor.inbox.list_requests_to_answer()) == 1


def test_inbox_omits_reply_after_access_is_revoked(case, trainee, peer):
    trainee.sharing.share(case, [peer.viewer.id])
    trainee.comments.reply(case, peer.comments.save_comment(case, 1, "Why?"), "Because.")
    assert len(peer.inbox.list_unread_comments()) == 1
    trainee.sharing.share(case, [])
    assert peer.inbox.list_unread_comments() == []


def test_author_can_move_but_not_delete_answered_question(case, trainee, supervisor):
    request_id = trainee.comments.request_review(case, 70, "Too close?", supervisor.viewer.id)
    supervisor.comments.reply(case, request_id, "Yes.")
    trainee.comments.save_comment(case, 80, "Too close here?", request_id)
    with pytest.raises(PermissionDeniedError, match="has replied"):
        trainee.comments.delete_comment(case, request_id)
    comments = trainee.comments.list_comments(case.id)
    assert [(c.at_s, c.text) for c in comments] == [(80, "Too close here?"), (80, "Yes.")]


def test_search_finds_text_of_reply(view, case, trainee, peer):
    trainee.comments.reply(case, trainee.comments.save_comment(case, 1, "Here"), "Rouvière sulcus")
    insert_case_row(view, "other", make_canonical_timeline())
    assert list(view.list_titles(CaseFilter("rouviere"))) == [case.id]
    assert peer.list_titles(CaseFilter("rouviere")) == {}


def test_inbox_lists_supervised_case_until_it_is_rated(view, case, supervisor):
    view.edit([case.id], supervisor_id=supervisor.viewer.id)
    assert supervisor.inbox.list_unrated_case_ids() == [case.id]
    supervisor.ratings.set_score(case, "supervisor", "overall", "autonomy", 2)
    assert supervisor.inbox.list_unrated_case_ids() == []


def test_complications_keep_times_until_their_type_is_removed(view, case):
    for name, at_s in (("Bleeding", 90), ("Bleeding", 30), ("Spilled stones", None)):
        view.complications.add(case, name, at_s)
    view.complications.remove(case, "Bleeding", 90)
    expected = [ComplicationEvent("Bleeding", 30), ComplicationEvent("Spilled stones", None)]
    assert view.complications.list_events(case) == expected
    view.edit([case.id], complications=["Spilled stones"])
    assert view.complications.list_events(case) == expected[1:]
    view.complications.remove(case, "Spilled stones", None)
    assert view.complications.list_events(case) is None


def test_record_none_from_stale_tab_keeps_complication(view, case):
    view.complications.add(case, "Bleeding", None)
    with pytest.raises(PhaselibError, match="has a complication"):
        view.complications.record_none(case, True)


@pytest.mark.parametrize(
    ("case_filter", "expected"),
    [
        (CaseFilter(complication="Bleeding"), ["case 10"]),
        (CaseFilter(complication="Any complication"), ["case 10"]),
        (CaseFilter(complication="No complication"), ["Case 9"]),
        (CaseFilter(complication="Not recorded"), ["b"]),
        (CaseFilter(order="title"), ["b", "Case 9", "case 10"]),
        (CaseFilter(order="newest"), ["Case 9", "case 10", "b"]),
        (CaseFilter(order="oldest"), ["case 10", "Case 9", "b"]),
        (CaseFilter(order="longest"), ["Case 9", "b", "case 10"]),
    ],
)
def test_list_titles_filters_by_complication_and_sorts(view, case_filter, expected):
    for title, step_s, day, complications in (
        ("case 10", 1, 1, ["Bleeding"]),
        ("Case 9", 3, 2, []),
        ("b", 2, 0, None),
    ):
        date = datetime.date(2026, 1, day) if day else None
        case_id = insert_case_row(view, title, make_canonical_timeline(*[step_s] * 7), date=date)
        view.edit([case_id], complications=complications)
    assert list(view.list_titles(case_filter).values()) == expected
