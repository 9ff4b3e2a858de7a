import subprocess
import sys

import pytest

from phaselib.decoding.decoder import decode
from phaselib.jobs import worker
from phaselib.jobs.supervisor import Supervisor
from phaselib.library import CaseDetails
from phaselib.library.cases.evidence import load_evidence
from phaselib.library.job_results import JobResults
from phaselib.library.records import Draft
from phaselib.library.storage.job_queue import JobQueue, JobSupersededError
from phaselib.media.recording import probe_recording
from phaselib.vision.manifest import Manifest
from tests.media.segments import write_played_video
from tests.support import add_procedure, is_alive, list_workers, wait_until
from tests.synthetic import CLIP, draw_stripes, encode, list_steps, make_canonical_timeline

pytestmark = pytest.mark.usefixtures("library_with_model")


def run_next(library, kind="analysis"):
    worker.run(library, JobQueue(library).claim(kind))


def get_job_state(view, case_id):
    return view.get_case(case_id).analysis.state


def test_analysis_job_stores_draft_and_evidence_that_reproduces_it(library, view, add_case):
    case_id = add_case()
    run_next(library)
    case = view.get_case(case_id)
    assert (case.status, list_steps(case.timeline), case.duration_s) == ("draft", [CLIP], 10)
    assert view.playback.open_original(case_id).path == case.parts[0].path
    assert view.stills.get_thumbnail(case)
    prior = Manifest.read(library.root / "models" / "cholecystectomy").prior
    assert decode(prior, load_evidence(library, case_id).values(), 10).timeline == case.timeline


def test_analysis_job_keeps_earlier_revision(library, view, add_case):
    case_id = add_case()
    run_next(library)
    view.analyze([case_id])
    run_next(library)
    with library.begin_read() as db:
        assert db.execute("SELECT count(*) FROM revisions").fetchone()[0] == 2


def test_analysis_job_keeps_rejected_case_and_analyzes_it_when_forced(library, view, tmp_path):
    pattern = encode(tmp_path / "pattern.mp4", [draw_stripes()] * 10, 2)
    case_id = view.recording_importer.add_by_path(pattern, CaseDetails("cholecystectomy")).case_id
    run_next(library)
    case = view.get_case(case_id)
    assert case.status == "no_timeline"
    assert "does not look like" in case.rejection.reason
    assert view.playback.open_original(case_id)
    assert case.scan.state == "queued"
    for anyway in (True, False):  # once insisted on, it is not refused again
        view.analyze([case_id], anyway=anyway)
        run_next(library)
        assert view.get_case(case_id).timeline
        assert not view.get_case(case_id).rejection


def test_change_procedure_requeues_analysis_of_rejected_case(library, view, add_case):
    case_id = add_case(procedure=add_procedure(library.root))
    run_next(library)
    assert "no model for hernia repair" in view.get_case(case_id).rejection.reason
    view.change_procedure(case_id, "cholecystectomy")
    run_next(library)
    assert list_steps(view.get_case(case_id).timeline) == [CLIP]


def test_unplayable_upload_plays_before_any_job_has_run(library, view, add_case, tmp_path):
    case_id = add_case(upload=True, suffix=".ts")
    played = probe_recording(write_played_video(view, case_id, tmp_path / "played.mp4"))
    assert played.is_plain_video
    assert played.duration_s == pytest.approx(10, abs=0.01)


def test_claim_prioritizes_upload_over_archive(library, add_case):
    archive, upload = add_case("archive"), add_case("upload", upload=True)
    assert [JobQueue(library).claim("analysis").case_id for _ in range(2)] == [upload, archive]


def test_finish_analysis_rejects_cancelled_attempt_after_retry(library, view, add_case):
    case_id = add_case()
    stale = JobResults(library, JobQueue(library).claim("analysis"))
    view.cancel(case_id, "analysis")
    view.retry(case_id, "analysis")
    JobQueue(library).claim("analysis")
    with pytest.raises(JobSupersededError):
        stale.finish_analysis(None, Draft(make_canonical_timeline(), "model", {}, (), (), {}, None))
    assert view.get_case(case_id).timeline is None


def test_supervisor_handles_cancellation_crashes_failure_and_retry(
    library, view, add_case, tmp_path
):
    case_id = add_case()
    with Supervisor(library), Supervisor(library):
        [child] = wait_until(list_workers)
        view.cancel(case_id, "analysis")
        wait_until(lambda: not is_alive(child))
        assert get_job_state(view, case_id) == "cancelled"

        view.retry(case_id, "analysis")
        for _ in range(3):  # it is tried again by itself, but not for ever
            [child] = wait_until(list_workers)
            child.kill()
            wait_until(lambda child=child: not is_alive(child))
        wait_until(lambda: get_job_state(view, case_id) == "failed")
        assert "stopped unexpectedly" in view.get_case(case_id).analysis.error

        away = (tmp_path / "a.mp4").rename(tmp_path / "away")
        view.retry(case_id, "analysis")
        wait_until(lambda: get_job_state(view, case_id) == "failed")
        assert "a.mp4 is missing. Connect its drive" in view.get_case(case_id).analysis.error

        away.rename(tmp_path / "a.mp4")
        view.retry(case_id, "analysis")
        wait_until(lambda: get_job_state(view, case_id) == "done")
    assert list_steps(view.get_case(case_id).timeline) == [CLIP]


def test_supervisor_resumes_job_of_killed_process(library, view, add_case, tmp_path):
    case_id = add_case()
    with subprocess.Popen([sys.executable, "-m", "phaselib", "add", tmp_path / "a.mp4"]) as first:
        [child] = wait_until(lambda: list_workers(first.pid))
        first.kill()
    wait_until(lambda: not is_alive(child))
    assert get_job_state(view, case_id) == "running"
    with Supervisor(library):
        wait_until(lambda: get_job_state(view, case_id) == "done")
    assert view.get_case(case_id).timeline


def test_supervisor_requeues_running_job_on_exit(library, view, add_case):
    case_id = add_case()
    with Supervisor(library):
        wait_until(list_workers)
    assert get_job_state(view, case_id) == "queued"
    assert not list_workers()


def test_supervisor_reuses_worker_until_idle_timeout(library, view, add_case, monkeypatch):
    with Supervisor(library):
        first = add_case("first")
        wait_until(lambda: get_job_state(view, first) == "done")
        [child] = list_workers()
        second = add_case("second")
        wait_until(lambda: get_job_state(view, second) == "done")
        assert list_workers() == [child]
        assert view.get_case(second).timeline
        monkeypatch.setattr("phaselib.jobs.supervisor._IDLE_TIMEOUT_S", 0)
        wait_until(lambda: not is_alive(child))
