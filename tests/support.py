import io
import json
import os
import secrets
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
from playwright.sync_api import TimeoutError as BrowserTimeoutError
from pypdf import PdfReader

from phaselib.cli import main
from phaselib.jobs import worker
from phaselib.library import CaseDetails, View, Viewer
from phaselib.library.cases.creation import insert_case
from phaselib.library.cases.revisions import add_revision
from phaselib.library.cases.scans import store_scan
from phaselib.library.job_results import JobResults
from phaselib.library.records import Draft, RecordingProperties
from phaselib.library.storage.job_queue import JobQueue
from phaselib.library.storage.schema import OWNER_ID
from phaselib.limits import MAX_DURATION_S
from phaselib.media.audio import SAMPLE_RATE
from phaselib.media.redaction import PrivacyScan
from phaselib.speech.hmm import has_hmmlearn
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import Span
from phaselib.vision.registry import ModelRegistry

ROOT = Path(__file__).parent.parent
PASSWORD = "four plain words here"
SHARED = ROOT.parent / "shared"

# Each readable edge-case recording: its duration, and the second that its first frame encodes.
EDGE_CASE_RECORDINGS = dict.fromkeys(
    (
        *("plain.mp4", "variable-rate.mp4", "late-clock.ts", "no-duration.webm", "rotated.mp4"),
        *("interlaced.MTS", "odd-size.mp4", "size-change.ts", "hevc-10bit.mp4", "av1.mp4"),
        *("mpeg2.mpg", "b-frames.avi", "no-audio.mp4", "long-audio.mp4", "late-audio.mp4"),
        *("audio-gap.mkv", "Größe 手術 #1.mp4"),
    ),
    (20, 0),
) | {"trimmed.mp4": (17, 3), "cut-short.mp4": (11.3, 0)}


def read_displayed_second(grey):
    """Return the second that a frame encodes: luma is 16 + 10 x seconds, in limited range."""
    return float(grey) * 219 / 255 / 10


def run_cli(capsys, *arguments):
    """Run the command in this process, and return its exit status, stdout and stderr."""
    capsys.readouterr()
    try:
        status = main([str(argument) for argument in arguments])
    except SystemExit as leaving:
        status = leaving.code
    return status, *capsys.readouterr()


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def add_procedure(library_root, name="hernia"):
    """Add a procedure without a model, whose aliases match the synthetic videos' steps."""
    steps = {"open": "preparation", "mesh": "calot_dissection", "close": "clipping_cutting"}
    (library_root / "procedures").mkdir(exist_ok=True)
    (library_root / "procedures" / f"{name}.toml").write_text(
        'name = "Hernia repair"\n'
        + "".join(
            f'[[steps]]\nid = "{step}"\nname = "{step}"\ncolour = "#336699"\n'
            f'aliases = ["{alias}"]\n'
            for step, alias in steps.items()
        )
    )
    return name


def write_random_backbone(name):
    """Install a timm network with seeded random weights, as an offline user would."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    directory = Path(os.environ["PHASELIB_BACKBONES"]) / name
    directory.mkdir()
    # A VGG's own dense layers are never read, and take half a gigabyte.
    network = timm.create_model(name, **({"mlp_ratio": 0.001} if "vgg" in name else {}))
    save_file(network.state_dict(), directory / "model.safetensors")
    return name


def load_model(directory):
    """Load the model in `directory` with the procedures of the test's library."""
    from phaselib.vision.model import Model

    return Model.load(ModelRegistry(resolve_library_directory()).read_model(directory))


def skip_unless(present, reason):
    """Skip the test unless the condition holds. In CI, fail instead."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_hmmlearn():
    skip_unless(has_hmmlearn(), "hmmlearn could not be built")


def wait_until(check, timeout_s=120):
    """Poll a condition. The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def select_option(page, box, option):
    """Choose `option`, and reopen the list if a scroll or a rerun has closed it."""

    def click_option():
        if not (option_locator := page.get_by_role("option", name=option)).is_visible():
            page.get_by_role("combobox", name=box).click()
        with suppress(BrowserTimeoutError):
            option_locator.click(timeout=5_000)
            return True
        return False

    wait_until(click_option, 90)


def insert_case_row(view, title, timeline, surgeon=None, date=None, confirmed=True):
    """Add a case without a recording, and return its id."""
    case_id = secrets.token_hex(8)
    with view._library.begin_write() as db:
        insert_case(db, case_id, title, CaseDetails(timeline.procedure, surgeon, date), OWNER_ID)
        created = {"confirmed_by": OWNER_ID} if confirmed else {"model": "m"}
        add_revision(db, case_id, timeline, **created)
    return case_id


def finish_next_analysis(
    library, timeline=None, length_s=10, evidence=None, warnings=(), cautions=()
):
    """Complete the next analysis job with the given result, without running a model."""
    results = JobResults(library, JobQueue(library).claim("analysis"))
    results.save_properties(facts := RecordingProperties((length_s,), True, False, ()))
    if timeline:
        scan = PrivacyScan(Span(0, length_s), (), (), True)
        draft = Draft(timeline, "m", evidence or {}, warnings, cautions, {}, scan)
        results.finish_analysis(facts, draft)


def mark_scanned(library, case_id, *text_regions):
    """Store a privacy scan of the whole recording, without running a model."""
    with library.begin_write() as db:
        store_scan(db, case_id, PrivacyScan(Span(0, MAX_DURATION_S), text_regions, (), True))


def create_account(library, name, access):
    """Create an account, and return its view."""
    return View(library, Viewer(View(library).accounts.add(name, access, PASSWORD), name, access))


def extract_pdf_text(content):
    """Return a PDF's text without whitespace, so that line breaks do not matter."""
    pdf = PdfReader(io.BytesIO(content))
    text = "".join([pdf.metadata.title, *(page.extract_text() for page in pdf.pages)])
    return strip_whitespace(text)


def strip_whitespace(text):
    return "".join(text.replace("\u200b", "").split())


def run_jobs(library, *kinds):
    for kind in kinds:
        while job := JobQueue(library).claim(kind):
            worker.run(library, job)
            JobQueue(library).end(job, "done")


def make_tone(seconds):
    return (0.5 * np.sin(0.2 * np.arange(round(seconds * SAMPLE_RATE)))).astype(np.float32)


def mux_audio(video_path, target, chunks):
    """Add an audio track with samples by start time in seconds, and gaps between them."""
    with (
        av.open(str(target), "w") as out,
        av.open(str(video_path)) if video_path else nullcontext() as source,
    ):
        copy = source and out.add_stream_from_template(source.streams.video[0])
        track = out.add_stream("aac" if source else "flac", SAMPLE_RATE, layout="mono")
        packets = [packet for packet in source.demux(video=0) if packet.size] if source else []
        for packet in packets:
            packet.stream = copy
        for start_s, samples in chunks.items():
            for at in range(0, len(samples) - 1023, 1024):
                frame = av.AudioFrame.from_ndarray(samples[None, at : at + 1024], "fltp", "mono")
                frame.sample_rate, frame.pts = SAMPLE_RATE, round(start_s * SAMPLE_RATE) + at
                packets += track.encode(frame)
        packets += track.encode(None)
        out.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return target


def list_workers(parent=None):
    children = psutil.Process(parent).children(recursive=True)
    return [
        process
        for process in children
        if is_alive(process) and "phaselib.jobs.worker" in process.cmdline()
    ]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def suspend_workers():
    """Suspend the idle worker processes, so that queued jobs stay queued."""
    held = list_workers()
    for process in held:
        process.suspend()
    try:
        yield
    finally:
        for process in filter(is_alive, held):
            process.resume()
