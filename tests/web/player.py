"""Helpers that drive the player in a browser page."""

import json
from urllib.parse import parse_qsl, urlsplit

from phaselib.media.probe_cache import SourceFile
from phaselib.media.redaction import Redaction
from phaselib.media.segments import SEGMENT_DURATION_S
from phaselib.playback.source import PlaybackSource
from phaselib.playback.transcoder import encode_segment
from phaselib.progress import ignore_progress
from phaselib.system.files import compute_fingerprint
from phaselib.web.routes.video import describe_segment
from tests.support import ROOT, wait_until


def locate_steps(page):
    return page.locator(".names .segment")


def seek(page, time_s):
    page.locator("video").evaluate("(video, time_s) => { video.currentTime = time_s }", time_s)


def open_player(page, case_id):
    page.goto(f"/timeline?case={case_id}")
    wait_until(lambda: page.locator("video").evaluate("video => video.readyState"))


def select_case_action(page, action):
    page.get_by_role("button", name="More").click()
    page.get_by_role("menuitem", name=action).click()


def open_segment_stream(page, path, cache_directory):
    """Show the dashboard's video element for `path`. The test answers its requests in process."""
    file = SourceFile(path.name, compute_fingerprint(path), path)
    source = PlaybackSource((file,), cache_directory, Redaction(), keeps_audio=True)
    description = {
        "video": "/segment?",
        "segment_duration_s": SEGMENT_DURATION_S,
        "redaction": {"boxes": []},
    }
    html = f"""<body><script type="module">
        import {{ VideoSurface }} from "/video_surface.js";
        const surface = new VideoSurface(() => {{}});
        document.body.append(surface.element);
        surface.setSource({json.dumps(description)});
    </script>"""

    def respond(route):
        url = urlsplit(route.request.url)
        if query := dict(parse_qsl(url.query)):
            rate = int(query["rate"])
            segment = encode_segment(source, int(query["index"]), max(rate, 1), ignore_progress)
            route.fulfill(body=segment.content, headers=describe_segment(source, segment, rate))
        elif url.path.endswith(".js"):
            route.fulfill(path=ROOT / "phaselib/web/components" / url.path[1:])
        else:
            route.fulfill(body=html, content_type="text/html")

    page.route("**", respond)
    page.goto("http://localhost/")
