"""What each role gets from the library itself, whichever page or route asks."""

import inspect
import time
from dataclasses import replace

import pytest

from phaselib import PhaselibError
from phaselib.decoding.editing import EditState
from phaselib.formats.export import FORMATS
from phaselib.library import CaseDetails, CaseFilter, View
from phaselib.library.access.permissions import PermissionDeniedError, ViewerScopedStore
from phaselib.library.access.sessions import LoginRateLimitError, Sessions
from phaselib.library.assessment.programme import ProgrammeSettings
from phaselib.library.cases.scans import TextMask
from phaselib.library.department import ComparisonOptions, Department
from phaselib.media.redaction import Box, TextRegion
from phaselib.timeline import Span
from tests.support import PASSWORD, create_account, finish_next_analysis, insert_case_row, run_cli
from tests.synthetic import CLIP, make_canonical_timeline, make_timeline, write_synthetic_video

CHOLE = "cholecystectomy"


@pytest.fixture
def admin(library):
    return create_account(library, "Admin A", "administrator")


@pytest.fixture
def a(library, admin):
    return create_account(library, "Trainee A", "trainee")


@pytest.fixture
def b(library, admin):
    return create_account(library, "Trainee B", "trainee")


@pytest.fixture
def case(library, view, add_case, a):
    """Trainee A's draft."""
    case_id = add_case("secret", surgeon_id=a.viewer.id)
    finish_next_analysis(library, make_timeline((CLIP, 10)))
    view.comments.save_comment(view.get_case(case_id), 1, "secret")
    return view.get_case(case_id)


def list_calls(view, case):
    """Every public method of a view or its parts that takes a case, with plausible arguments."""
    arguments_by_name = {
        "case": case,
        "case_id": case.id,
        "case_ids": [case.id],
        "cuts": [(case, Span(0, 5))],
        "revision": case.revision,
        "work": EditState(case.timeline),
        "timeline": case.timeline,
        "model": view.registry.get_active(CHOLE),
        "kind": "analysis",
        "procedure": "cataract",
        "at_s": 1,
        "offset_s": 0,
        "text": "x",
        "name": "x",
        "performers": {},
        "people": [],
        "part_ids": [part.id for part in case.parts],
        "span": Span(1, 5),
        "sample_id": 1,
        "comment_ids": [1],
        "mask": TextMask(1, TextRegion(1, 5, Box(0, 0, 1, 1)), True),
    }
    for part in (
        view,
        *(store for store in vars(view).values() if isinstance(store, ViewerScopedStore)),
    ):
        for name, method in vars(type(part)).items():
            if name.startswith("_") or not inspect.isfunction(method):
                continue
            taken = list(inspect.signature(method).parameters.values())[1:]
            if {"case", "case_id", "case_ids", "cuts"} & {parameter.name for parameter in taken}:
                required_parameters = (
                    parameter for parameter in taken if parameter.kind != parameter.VAR_KEYWORD
                )
                values = [
                    case.id
                    if parameter.kind == parameter.VAR_POSITIONAL
                    else arguments_by_name.get(parameter.name)
                    for parameter in required_parameters
                    if parameter.default is parameter.empty or parameter.name == "case_ids"
                ]
                yield f"{type(part).__name__}.{name}", getattr(part, name), values


def dump(library):
    with library.begin_read() as db:
        return list(db.iterdump())


def test_view_denies_every_case_method_to_other_trainee(library, case, b):
    before, refused = dump(library), []
    case = replace(case, confirmed=True)
    for name, method, values in list_calls(b, case):
        # These filter out unreadable cases instead of raising.
        if name in ("View.get_case", "View.export", "RecordingFiles.find_joined"):
            continue
        with pytest.raises(PermissionDeniedError, match=r"not in the library|Only an educator"):
            method(*values)
            pytest.fail(f"{name} did not deny access")
        refused.append(name)
    assert len(refused) > 55
    assert dump(library) == before


def test_view_omits_case_from_queries_of_other_trainee(case, a, b):
    assert a.get_case(case.id)
    assert a.list_cases()
    assert a.list_titles()
    assert a.list_case_summaries(CHOLE)
    assert a.list_cases(CaseFilter("secret"))
    assert a.export([case.id], FORMATS["csv"])

    assert b.get_case(case.id) is None
    assert not b.list_cases()
    assert not b.list_titles()
    assert not b.list_case_summaries(CHOLE)
    assert not b.list_cases(CaseFilter("secret"))
    assert b.roster.get_names() == {b.viewer.id: "Trainee B"}
    with pytest.raises(PhaselibError, match="no timeline to export"):
        b.export([case.id], FORMATS["csv"])


def test_share_grants_read_and_comment_until_revoked(case, a, b):
    a.sharing.share(case, [b.viewer.id])
    shared = b.get_case(case.id)
    assert shared.timeline
    assert b.playback.open_original(shared.id)
    assert not shared.is_editable
    b.comments.save_comment(shared, 2, "mine")
    comments, _ = b.comments.list_comments(case.id)
    for forbidden in (
        lambda: b.edit([case.id], title="x"),
        lambda: b.delete([case.id]),
        lambda: b.sharing.share(shared, []),
        lambda: b.parts.trim(shared, Span(1, 5)),
        lambda: b.editor.confirm(case.id, "", EditState(case.timeline), False),
        lambda: b.comments.save_comment(shared, 1, "other words", comments.id),
        lambda: b.comments.delete_comment(shared, comments.id),
    ):
        with pytest.raises(PermissionDeniedError):
            forbidden()
    a.sharing.share(case, [])
    assert b.get_case(case.id) is None


def test_view_denies_actions_of_next_higher_role(library, case, a, b, admin, tmp_path):
    educator = create_account(library, "Staff A", "educator")
    for_educators = [
        *(lambda v, name=name: getattr(v, name) for name in ("importer", "models", "masks")),
        lambda v: (v.playlists, v.speech_models),
        lambda v: v.rubrics,
        lambda v: v.programme.save_settings(CHOLE, ProgrammeSettings(10)),
        lambda v: v.reviews.add_goal(b.viewer.id, "x"),
        lambda v: v.reviews.list_goals(b.viewer.id),
        lambda v: v.reference_sets.add("Best", [case.id]),
        lambda v: v.edit([case.id], excluded="why"),
        lambda v: v.recording_importer.authorize_details(CaseDetails(None, b.viewer.id)),
        lambda v: v.cancel(None, "training"),
    ]
    for_administrators = [
        lambda v: v.accounts,
        lambda v: v.audit_log.list_latest(),
        lambda v: v.roster.save(None, "Trainee C", "Trainee", 1),
        lambda v: v.recording_importer.parse_server_path(str(tmp_path)),
        lambda v: v.recording_importer.add_by_path(case.parts[0].path, CaseDetails(None)),
        lambda v: v.recording_importer.relink(tmp_path),
    ]
    for lower, higher, deeds in (
        (a, educator, for_educators),
        (educator, admin, for_administrators),
    ):
        for deed in deeds:
            with pytest.raises(PermissionDeniedError):
                deed(lower)
            deed(higher)
    with pytest.raises(PermissionDeniedError):  # it is theirs, but they did not add it
        a.delete([case.id])


def test_upload_belongs_to_trainee_and_grants_no_access_to_duplicate(case, b, tmp_path):
    added = b.uploads.add_file(
        write_synthetic_video(tmp_path / "b.mp4", make_timeline((CLIP, 4))),
        "b.mp4",
        CaseDetails(None),
    )
    assert b.get_case(added.case_id).surgeon_id == b.viewer.id
    (tmp_path / "copy").write_bytes(case.parts[0].path.read_bytes())
    with pytest.raises(PermissionDeniedError, match="Ask an educator"):
        b.uploads.add_file(tmp_path / "copy", "copy.mp4", CaseDetails(None))
    View(b._library).edit([added.case_id], surgeon_id=case.surgeon_id)
    assert b.get_case(added.case_id) is None
    View(b._library).edit([added.case_id], surgeon_id=b.viewer.id)
    b.delete([added.case_id])
    assert not list(b._library.root.glob("cases/*"))


def test_department_gives_trainee_only_aggregates_of_large_enough_cohort(view, a, b):
    staff = view.roster.save(None, "Staff A", "Staff", None)
    subject_id = insert_case_row(view, "own", make_canonical_timeline(), a.viewer.id)
    for n in range(4):
        insert_case_row(view, "secret", make_canonical_timeline(*[50 + n] * 7), staff)

    def list_offered_references(viewer):
        department = Department(viewer, CHOLE)
        return department, department.list_references(department.make_case_subject(subject_id))

    assert list_offered_references(view)[1]["staff"].case_count == 4
    assert [*list_offered_references(a)[1]] == ["cholec80"]
    insert_case_row(view, "secret", make_canonical_timeline(*[60] * 7), staff)
    _, references = list_offered_references(a)
    assert references["staff"].case_count == 5
    assert references["staff"].participations == []
    paces = {
        d.compare_with(d.make_case_subject(subject_id), "staff").comparison.pace
        for d, _ in map(list_offered_references, (a, view))
    }
    assert len(paces) == 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda department, _, case: department.make_case_subject(case.id), "case has no timeline"),
        (
            lambda department, _, case: department.make_person_subject(
                case.surgeon_id, ComparisonOptions()
            ),
            "no longer on the roster",
        ),
        (
            lambda department, subject, case: department.get_reference(subject, f"case:{case.id}"),
            "case has no timeline",
        ),
        (
            lambda department, subject, case: department.get_reference(
                subject, f"person:{case.surgeon_id}"
            ),
            r'reference "person:\d+" has no other confirmed',
        ),
    ],
    ids=["case subject", "person subject", "case reference", "person reference"],
)
def test_department_reports_hidden_case_or_person_as_missing_to_trainee(admin, a, query, message):
    """`Department` raises its not-found error, so that it does not reveal that the ID exists."""
    staff_id = admin.roster.save(None, "Staff A", "Staff", None)
    subject_id = insert_case_row(admin, "subject", make_canonical_timeline(), a.viewer.id)
    # With five cases, the staff cohort is large enough for the trainee to get its aggregates.
    hidden_ids = [
        insert_case_row(admin, "secret", make_canonical_timeline(), staff_id) for _ in range(5)
    ]

    def run_query(view):
        department = Department(view, CHOLE)
        subject = department.make_case_subject(subject_id)
        return query(department, subject, admin.get_case(hidden_ids[0]))

    assert hidden_ids[0] in [
        participation.case.id for participation in run_query(admin).participations
    ]
    with pytest.raises(PhaselibError, match=message):
        run_query(a)


def test_first_account_must_be_administrator_and_inherits_owner_data(library, view, add_case):
    case_id = add_case()
    finish_next_analysis(library, make_timeline((CLIP, 10)))
    view.comments.save_comment(view.get_case(case_id), 1, "mine")
    assert Sessions(library).find(None).viewer.is_administrator
    with pytest.raises(PhaselibError, match="first account must be an administrator"):
        create_account(library, "Trainee A", "trainee")
    admin = create_account(library, "Staff A", "administrator")
    assert Sessions(library).find(None) is None
    assert [comment.author for comment in admin.comments.list_comments(case_id)] == ["Staff A"]
    for last in (
        admin.accounts.remove,
        lambda account: admin.accounts.set_access(account, "educator"),
    ):
        with pytest.raises(PhaselibError, match="only administrator"):
            last(admin.accounts.find_by_name("staff a"))


def test_session_ends_on_timeout_sign_out_or_account_change(library, admin, a, monkeypatch):
    sessions, account = Sessions(library), admin.accounts.find_by_name("Trainee A")
    now = time.time()
    ends = [
        sessions.sign_out,
        lambda _: admin.accounts.revoke(account),
        lambda _: admin.accounts.set_access(account, "trainee"),
        lambda _: admin.accounts.set_password(account, PASSWORD),
        lambda _: monkeypatch.setattr(time, "time", lambda: now + 13 * 3600),
        lambda _: admin.accounts.remove(account),
    ]
    for end in ends:
        token = sessions.sign_in(" trainee  a ", PASSWORD, "here")
        stored = "".join(dump(library))
        assert "$argon2id$" in stored
        assert PASSWORD not in stored
        assert token not in stored
        assert sessions.find(token).viewer == a.viewer
        end(token)
        assert sessions.find(token) is None


@pytest.mark.parametrize("name", ["Trainee A", "Nobody"])
def test_sign_in_rate_limits_failures_per_address(library, a, name, monkeypatch):
    monkeypatch.setattr(time, "time", time.time().__float__)
    for _ in range(5):
        with pytest.raises(PermissionDeniedError, match="The name or the password is wrong"):
            Sessions(library).sign_in(name, "wrong", "there")
    with pytest.raises(LoginRateLimitError):
        Sessions(library).sign_in(name, PASSWORD, "there")
    assert Sessions(library).sign_in("Trainee A", PASSWORD, "here")


def test_audit_log_records_actions_and_drops_title_of_deleted_case(case, a, admin):
    for _ in range(3):
        a.audit_log.record_view(case.id)
    a.export([case.id], FORMATS["csv"])
    admin.delete([case.id])
    events = [event for event in admin.audit_log.list_latest() if event.case_id == case.id]
    assert [(event.who, event.action) for event in events[::-1]] == [
        ("Trainee A", "viewed"),
        ("Trainee A", "exported the timeline"),
        ("Admin A", "deleted"),
    ]
    assert "Trainee A" in events[0].what
    assert "secret" not in repr(events)


def test_serve_on_public_host_requires_accounts_and_tls(library, capsys):
    status, _, error = run_cli(capsys, "serve", "--host", "0.0.0.0")
    assert status == 2
    assert "has no accounts" in error
    _, output, _ = run_cli(
        capsys, "accounts", "add", "Admin A", "--role", "administrator", "--temporary"
    )
    sessions = Sessions(library)
    assert sessions.find(sessions.sign_in("Admin A", output.split()[-1], "here")).temporary
    assert run_cli(capsys, "accounts", "--json")[1] == (
        '{"name": "Admin A", "role": "administrator", "sessions": 1}\n'
    )
    assert "Admin A signed in" in run_cli(capsys, "accounts", "log")[1]
    status, _, error = run_cli(capsys, "serve", "--host", "0.0.0.0")
    assert status == 2
    assert "in the clear" in error


def test_accounts_add_rejects_short_password(library, admin):
    with pytest.raises(PhaselibError, match="at least 12 characters"):
        View(library).accounts.add("Trainee A", "trainee", "short")
