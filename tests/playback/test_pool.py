import io
from contextlib import closing
from dataclasses import replace

import av
import numpy as np
import pytest

from phaselib.media.probe_cache import SourceFile, probe_files
from phaselib.media.redaction import Box, Redaction, TextRegion
from phaselib.playback import pool as pool_module
from phaselib.playback.pool import PoolFullError, TranscoderPool
from phaselib.playback.source import PlaybackSource
from phaselib.playback.transcoder import encode_segment
from phaselib.progress import ignore_progress
from phaselib.system.files import compute_fingerprint
from phaselib.timeline import Span
from tests.synthetic import encode


@pytest.fixture
def source(tmp_path):
    path = encode(tmp_path / "a.mkv", [np.full((64, 96, 3), 200, np.uint8)] * 100, 10)
    file = SourceFile(path.name, compute_fingerprint(path), path)
    return PlaybackSource((file,), tmp_path, Redaction(), keeps_audio=True)


def decode_segment(source, index):
    content = encode_segment(source, index, 1, ignore_progress).content
    with av.open(io.BytesIO(content)) as mp4:
        return [(frame.time, frame.to_ndarray(format="gray")) for frame in mp4.decode()]


def test_encode_segment_hides_text_region_and_blank_only_during_their_spans(source):
    redaction = Redaction((), (Span(0.7, 0.9),), (TextRegion(0.2, 0.5, Box(0, 0, 0.5, 1)),))
    frames = decode_segment(replace(source, redaction=redaction), 0)
    left_times_s, right_times_s = (
        [round(time_s, 1) for time_s, pixels in frames if pixels[:, columns].max() < 10]
        for columns in (slice(48), slice(60, None))
    )
    assert left_times_s == [0.2, 0.3, 0.4, 0.7, 0.8]
    assert right_times_s == [0.7, 0.8]


def test_encode_segment_returns_last_segment_for_index_past_end(source):
    assert len(decode_segment(source, 500)) == len(decode_segment(source, 9)) == 8


def test_probe_files_reads_unchanged_file_from_cache_and_ignores_damaged_entry(source, monkeypatch):
    expected = probe_files(source.files, source.probe_cache_directory)
    (source.probe_cache_directory / expected.fingerprint).write_bytes(b"damaged")
    probe_files(source.files, source.probe_cache_directory)
    monkeypatch.delattr("phaselib.media.probe_cache.probe_recording")
    cached = probe_files(source.files, source.probe_cache_directory)
    assert (cached.duration_s, cached.width, cached.path) == (10, 96, expected.path)
    assert cached.index.times_s.tolist() == expected.index.times_s.tolist()


@pytest.mark.slow
def test_pool_bounds_cache_refuses_extra_stream_and_survives_crash(source, monkeypatch):
    monkeypatch.setattr(pool_module, "_STREAM_TIMEOUT_S", 600)
    size_bytes = len(encode_segment(source, 1, 1, ignore_progress).content)
    with closing(TranscoderPool(core_count=1, max_cache_bytes=2.5 * size_bytes)) as pool:
        for index, stream_id in ((1, "a"), (3, "b"), (5, "a")):
            segment = pool.get_segment(source, index, 1, stream_id)
        assert size_bytes < pool.cached_bytes <= 2.5 * size_bytes
        assert pool.get_segment(source, 5, 1, "c") is segment
        with pytest.raises(PoolFullError, match="for 2 other viewers"):
            pool.get_segment(source, 1, 1, "c")

        monkeypatch.setattr(pool_module, "_STREAM_TIMEOUT_S", 0)
        for worker in pool._workers:
            worker.process.close()
        assert pool.get_segment(source, 1, 1, "c").segment_count == 10
