"""Analysis jobs on an in-process Dask cluster that listens on loopback."""

import pickle

import distributed
import pytest

from phaselib.jobs import cluster
from phaselib.library import CaseDetails
from tests.support import run_cli, run_jobs, wait_until
from tests.synthetic import CLIP, STEPS, list_steps


@pytest.fixture(scope="module")
def scheduler_address():
    options = {"processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, protocol="tcp://", **options
    ) as local_cluster:
        yield local_cluster.scheduler_address


def run_cluster_jobs(library, view, scheduler_address):
    """Run the queued analyses of `library` on the cluster, and wait for all of them to end."""
    with cluster.Cluster(library, scheduler_address) as connection:

        def is_finished():
            connection.check()
            return not any(case.analysis.active for case in view.list_cases())

        wait_until(is_finished, timeout_s=600)


def test_cluster_stores_same_timeline_as_local_job(
    library_with_model, view, cholecystectomy_video, scheduler_address
):
    case_id = view.recording_importer.add_by_path(
        cholecystectomy_video, CaseDetails("cholecystectomy")
    ).case_id
    run_cluster_jobs(library_with_model, view, scheduler_address)
    cluster_case = view.get_case(case_id)
    assert cluster_case.analysis.state == "done"
    assert cluster_case.model == view.registry.get_active("cholecystectomy").manifest.name
    assert list_steps(cluster_case.timeline) == list(STEPS)

    view.analyze([case_id])
    run_jobs(library_with_model, "analysis")
    local_case = view.get_case(case_id)
    assert local_case.revision != cluster_case.revision
    assert local_case.timeline == cluster_case.timeline


def test_cluster_fails_job_of_unreadable_recording_and_runs_next(
    library_with_model, view, add_case, tmp_path, scheduler_address
):
    unreadable_id, readable_id = add_case("unreadable"), add_case("readable")
    (tmp_path / "unreadable.mp4").unlink()
    run_cluster_jobs(library_with_model, view, scheduler_address)
    unreadable, readable = view.get_case(unreadable_id), view.get_case(readable_id)
    assert unreadable.analysis.state == "failed"
    assert "unreadable.mp4 is missing" in unreadable.analysis.error
    assert unreadable.timeline is None
    assert readable.analysis.state == "done"
    assert list_steps(readable.timeline) == [CLIP]


def test_cluster_analyzes_case_without_receiving_its_text(
    library_with_model, view, cholecystectomy_video, scheduler_address, capsys, monkeypatch
):
    case_id = view.recording_importer.add_by_path(
        cholecystectomy_video, CaseDetails("cholecystectomy")
    ).case_id
    view.edit([case_id], title="SECRET title", notes="SECRET notes", complications=["SECRET"])
    payloads, submit = [], distributed.Client.submit

    def record_payload(client, function, task, **options):
        payloads.append(pickle.dumps(task))
        return submit(client, function, task, **options)

    monkeypatch.setattr(distributed.Client, "submit", record_payload)
    assert run_cli(capsys, "add", cholecystectomy_video, "--scheduler", scheduler_address)[0] == 0
    assert list_steps(view.get_case(case_id).timeline) == list(STEPS)
    assert [b"SECRET" in payload for payload in payloads] == [False]


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("tcp://scheduler.example:8786", False),
        ("scheduler.example:8786", False),
        ("tls://scheduler.example:8786", True),
        ("tcp://127.0.0.1:8786", True),
    ],
)
def test_is_confidential_requires_tls_for_remote_host(address, expected):
    assert cluster.is_confidential(address) == expected
