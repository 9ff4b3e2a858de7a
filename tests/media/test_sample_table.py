"""The index from an MP4's sample table, against the one from demuxing every packet."""

import shutil
from contextlib import suppress

import pytest

from benchmarks.support.synthetic_video import run_ffmpeg
from phaselib import PhaselibError
from phaselib.media import packet_index
from phaselib.media.recording import probe_recording
from tests.support import skip_unless

SOURCE = "-f lavfi -i sine -f lavfi -i testsrc2=s=96x64:r=25 -t 12 -g 20 -pix_fmt yuv420p"


@pytest.fixture
def compare_indexes(monkeypatch):
    """Return a function that asserts both ways agree, and returns whether the table was used."""
    read_sample_table = packet_index.read_sample_table

    def describe_recording(path, read_table):
        monkeypatch.setattr(packet_index, "read_sample_table", read_table)
        recording = probe_recording(path)
        arrays = ("times_s", "pts", "keyframe_indices", "keyframe_offsets")
        index = [getattr(recording.index, name).tolist() for name in arrays]
        return index, recording.duration_s, recording.warnings, recording.has_intra_refresh

    def compare(path):
        tables = []

        def record_table(*arguments):
            tables.append(read_sample_table(*arguments))
            return tables[-1]

        assert describe_recording(path, record_table) == describe_recording(path, lambda *_: None)
        return any(tables)

    return compare


@pytest.fixture
def write_mp4(tmp_path):
    skip_unless(shutil.which("ffmpeg"), "making the recordings needs ffmpeg")

    def write(options):
        run_ffmpeg(*SOURCE.split(), *options.split(), path := tmp_path / "source.mp4")
        return path

    return write


@pytest.mark.parametrize(
    "options",
    [
        "-bf 0",
        "-bf 3",
        "-bf 3 -map 0 -map 1 -movflags +faststart",
        "-bf 3 -movflags +negative_cts_offsets",
        "-bf 3 -use_editlist 0",
        "-bf 3 -x264-params open-gop=1",
        "-vf select=mod(n\\,7)*lt(mod(n\\,100)\\,60) -fps_mode vfr",
        "-c:v libx265 -x265-params log-level=0",
        "-c:v mpeg4 -bf 2",
    ],
)
def test_probe_recording_reads_same_index_from_sample_table(compare_indexes, write_mp4, options):
    assert compare_indexes(write_mp4(options))


@pytest.mark.parametrize("trim", ["-ss 1.3", "-ss 1.3 -t 7.1", "-itsoffset 2"])
def test_probe_recording_reads_same_index_after_edit(compare_indexes, write_mp4, tmp_path, trim):
    run_ffmpeg(*trim.split(), "-i", write_mp4("-bf 3"), "-c", "copy", tmp_path / "edited.mp4")
    compare_indexes(tmp_path / "edited.mp4")


def test_probe_recording_ignores_sample_table_of_truncated_file(compare_indexes, write_mp4):
    path = write_mp4("-movflags +faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert not compare_indexes(path)


def test_probe_recording_reads_same_index_of_unusual_and_damaged_files(
    compare_indexes, edge_case_recordings, damaged_recordings
):
    results = []
    for directory in (edge_case_recordings, damaged_recordings):
        for path in [*directory.glob("*.mp4"), *directory.glob("*.mov")]:
            with suppress(PhaselibError):
                results.append(compare_indexes(path))
    assert {*results} == {True, False}
