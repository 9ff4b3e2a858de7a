"""No route gives a presenter or a shared viewer a name that is burnt in, spoken or blanked."""

import io
import re
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from benchmarks.support.server import run_server
from benchmarks.support.streamlit_client import StreamlitClient, fetch_token
from phaselib.library import CaseDetails, Library, View
from phaselib.timeline import Span
from phaselib.web.routes.registry import ROUTES
from phaselib.web.urls import make_clip_url
from tests.support import PASSWORD, create_account, make_tone, mux_audio, run_jobs
from tests.synthetic import CALOT, PREP, draw_name, draw_wide_scene, encode, make_timeline

pytestmark = pytest.mark.slow

TIMELINE = make_timeline((PREP, 8), (CALOT, 16))
CLIP_SPAN = Span(0, 24)
SPOKEN_NAME = "Zebulon"
CYAN = (0, 255, 255)


def count_cyan_pixels(pixels):
    red, green, blue = np.moveaxis(np.asarray(pixels).astype(int), -1, 0)
    return int(((green - red > 70) & (blue - red > 70)).sum())


def write_recording(directory, has_cyan):
    """Cyan is a permanent name, a caption from 9 to 14 s, and a face from 18 to 20 s."""
    rng = np.random.default_rng(0)
    frames = [draw_wide_scene(step, rng) for step in TIMELINE.get_steps_at(range(24))]
    for second, pixels in enumerate(frames if has_cyan else ()):
        pixels[:] = draw_name(pixels, (110, 90), CYAN)
        if 9 <= second < 14:
            pixels[:] = draw_name(pixels, (60, 170), CYAN)
        if 18 <= second < 20:
            pixels[20:60, 170:210] = CYAN
    silent_path = encode(directory / "silent.mp4", frames, 1)
    return mux_audio(silent_path, directory / f"{has_cyan}.mp4", {0: make_tone(24)})


@pytest.fixture(scope="module")
def library(tmp_path_factory, synthetic_model):
    """Trainee A has one case with cyan, and one with only audio to hide. Both are shared."""
    view = View(library := Library(tmp_path_factory.mktemp("planted")))
    shutil.copytree(synthetic_model, library.root / "models" / "cholecystectomy")
    create_account(library, "Admin A", "administrator").set_presenting(True)
    owner, guest = (create_account(library, f"Trainee {letter}", "trainee") for letter in "AB")
    for has_cyan in (False, True):
        path = write_recording(tmp_path_factory.mktemp("recording"), has_cyan)
        case_id = owner.uploads.add_file(path, "a.mp4", CaseDetails("cholecystectomy")).case_id
        view.analyze([case_id], anyway=True)
        run_jobs(library, "analysis")
        view.revisions.store(view.get_case(case_id), TIMELINE)
        view.edit([case_id], blanked=[Span(18, 20)] * has_cyan, blank_detected=False)
        view.sharing.share(case := view.get_case(case_id), [guest.viewer.id])
    view.clips.make([(case, CLIP_SPAN)])
    view.galleries.request_job(case, view.registry.get_active("cholecystectomy"))
    run_jobs(library, "clip", "gallery")
    view.rubric_stills.add(case, "critical-view", 10)
    with library.begin_write() as db:
        db.execute("DELETE FROM jobs")
        db.execute("INSERT INTO speech (case_id, transcribed) VALUES (?, 1)", (case_id,))
        db.execute("INSERT INTO utterances VALUES (NULL, ?, 1, 2, ?, NULL)", (case_id, SPOKEN_NAME))
    return library


def iter_urls(case):
    values = {"case_id": [case.id], "number:int": range(1, 9), "kind": ["csv", "vtt"]}
    clip_query = make_clip_url([(case, CLIP_SPAN)]).partition("?")[2]
    query = f"case={case.id}&cases={case.id}&procedure=cholecystectomy&count=24&{clip_query}"
    for route in ROUTES:
        paths = [route.path] * ("GET" in route.methods and route.path.startswith("/api/"))
        for name in re.findall(r"{(.*?)}", route.path):
            placeholder = f"{{{name}}}"
            paths = [p.replace(placeholder, str(v)) for p in paths for v in values.get(name, "x")]
        for path in paths:
            indices = range(24 if path.endswith("/segment") else 1)
            yield from (f"{path}?{query}&index={index}" for index in indices)


def decode_response(response):
    """Return the frames in `response`, and whether it has audio or the spoken name."""
    media_type, content = response.headers.get("content-type", ""), io.BytesIO(response.content)
    if media_type.startswith("video"):
        with av.open(content) as mp4:
            frames = [frame.to_ndarray(format="rgb24") for frame in mp4.decode(video=0)]
            return frames, bool(mp4.streams.audio)
    if media_type.endswith("pdf"):
        pages = PdfReader(content).pages
        has_name = any(SPOKEN_NAME in page.extract_text() for page in pages)
        return [file.image.convert("RGB") for page in pages for file in page.images], has_name
    images = [Image.open(content)] if media_type.startswith("image") else []
    return images, SPOKEN_NAME.encode() in response.content


def audit_routes(server, name, cases):
    """Return the routes that send frames, those with cyan in them, and those that send speech."""
    frame_routes, cyan_routes, speech_routes = set(), set(), set()
    with StreamlitClient(server.url, fetch_token(server.url, name, PASSWORD)) as client:
        for url in (*iter_urls(cases[0]), f"/api/cases/{cases[1].id}/video?"):
            frames, has_speech = decode_response(client.get(url))
            route = re.sub(r"/api/(cases/\w+/)?|(/\d+)?\?.*", "", url)
            frame_routes |= {route} if frames else set()
            cyan_routes |= {route} if any(map(count_cyan_pixels, frames)) else set()
            speech_routes |= {route} if has_speech else set()
    return frame_routes, cyan_routes, speech_routes


def test_routes_send_no_planted_name_to_presenter_or_shared_viewer(library):
    cases = View(library).list_cases()
    with run_server(library.root) as server:
        owner, guest, presenter = (
            audit_routes(server, name, cases) for name in ("Trainee A", "Trainee B", "Admin A")
        )
    all_routes = {
        "video",
        "segment",
        "filmstrip",
        "thumbnail",
        "exhibits",
        "rubric-stills",
        "clips",
        "reports",
    }
    assert owner == (all_routes, {"video", "segment"}, {"video", "segment", "transcript"})
    assert guest == (all_routes, set(), set())
    assert presenter == (all_routes - {"rubric-stills"}, set(), set())
