import io
from contextlib import ExitStack
from itertools import batched

import av

from phaselib.media.redaction import Redaction
from phaselib.media.segments import SEGMENT_DURATION_S, count_segments, encode_segments
from phaselib.playback.transcoder import encode_segment
from phaselib.progress import ignore_progress


def write_segments(recording, path):
    """Write all segments as one MP4. Every third starts a new pass, as a seek does."""
    segments = (
        segment
        for indices in batched(range(count_segments(recording)), 3, strict=False)
        for segment in encode_segments(
            recording, range(indices[0], indices[-1] + 1), Redaction(), recording.has_audio
        )
    )
    return concatenate_segments(segments, path)


def concatenate_segments(segments, path):
    with av.open(path, "w") as output, ExitStack() as stack:
        tracks = []
        for index, segment in enumerate(segments):
            source = stack.enter_context(av.open(io.BytesIO(segment)))
            tracks = tracks or [output.add_stream_from_template(s) for s in source.streams]
            for packet in (packet for packet in source.demux() if packet.size):
                packet.pts += round(index * SEGMENT_DURATION_S / packet.time_base)
                packet.dts, packet.stream = packet.pts, tracks[packet.stream.index]
                output.mux(packet)
    return path


def write_played_video(view, case_id, path):
    """Write what a browser would receive of the case: its sanitized file, or else its segments."""
    if original := view.playback.open_original(case_id):
        path.write_bytes(b"".join(original.read_range(0, original.size_bytes)))
        return path
    source = view.playback.get_source(case_id)
    indices = range(encode_segment(source, 0, 1, ignore_progress).segment_count)
    segments = (encode_segment(source, index, 1, ignore_progress).content for index in indices)
    return concatenate_segments(segments, path)
