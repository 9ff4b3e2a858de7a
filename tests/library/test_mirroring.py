import av
import pytest

from phaselib.library import CaseDetails
from phaselib.library.cases.scans import enqueue_missing_scans
from phaselib.media.redaction import Box
from tests.support import add_procedure, run_jobs
from tests.synthetic import CLIP, make_timeline, write_synthetic_video

DRAWN, FLIPPED = Box(0, 0, 0.5, 0.25), Box(0, 0.75, 0.5, 1)


@pytest.mark.parametrize(("suffix", "expected"), [(".mp4", (DRAWN,)), (".mkv", (DRAWN, FLIPPED))])
def test_scan_job_renews_stills_and_masks_of_mirrored_schema_5_case(
    library_with_models, library, view, tmp_path, suffix, expected
):
    path = tmp_path / f"mirrored{suffix}"
    with (
        av.open(write_synthetic_video(tmp_path / "a.mp4", make_timeline((CLIP, 10)))) as source,
        av.open(path, "w") as copy,
    ):
        track = copy.add_stream_from_template(source.streams.video[0])
        track.set_display_rotation(0, hflip=True)
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = track
            copy.mux(packet)
    case_id = view.recording_importer.add_by_path(
        path, CaseDetails(add_procedure(library.root))
    ).case_id
    run_jobs(library, "analysis")
    view.masks.assign([case_id], view.masks.save(None, "Theatre", [DRAWN]))
    with library.begin_write() as db:
        db.execute("UPDATE recordings SET mirrored = NULL")
        db.execute("DELETE FROM jobs")
        db.execute("UPDATE stills SET jpeg = x'00'")
    for _ in range(2):
        enqueue_missing_scans(library)
        run_jobs(library, "scan")
    case = view.get_case(case_id)
    assert case.redaction.boxes == expected
    assert view.stills.get_thumbnail(case)
