"""Chromium for benchmarks and tests, optionally with a file as its camera."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.support.server import TOKEN
from phaselib.media.image import Pixels, encode_jpeg
from phaselib.web.owner_token import get_cookie_name

CAMERA_FPS = 30
_DISABLED_FEATURES = (
    # Each new window would render its address bar's pop-ups, which takes a second of CPU time.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "AimEnabled"),
    *("PreloadTopChromeWebUI", "InitialWebUI", "SpareRendererForSitePerProcess"),
    # Playwright disables these, and a second --disable-features flag replaces its list.
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "PaintHolding"),
    *("HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "SuppressFullscreenFromUnfocusedView"),
    *("ThirdPartyStoragePartitioning", "AvoidCorsURLLoaderRestartOnRedirect", "LensOverlay"),
    *("MediaRouter", "OptimizationHints", "NetworkTimeServiceQuerying", "PreconnectToSearch"),
)
_QUIET = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
)


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def launch_chromium(camera: Path | None = None) -> Iterator[Browser]:
    features_flag = f"--disable-features={','.join(_DISABLED_FEATURES)}"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=find_chromium(), args=[features_flag, *_build_camera_flags(camera)]
        )


@contextmanager
def launch_browser(camera: Path | None = None) -> Iterator[Browser]:
    """Launch the Firefox that PHASELIB_TEST_FIREFOX names, without a camera, or else Chromium."""
    if firefox_path := os.environ.get("PHASELIB_TEST_FIREFOX"):
        with sync_playwright() as playwright:
            yield playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=firefox_path,
                firefox_user_prefs={"media.autoplay.default": 0},
            )
    else:
        with launch_chromium(camera) as browser:
            yield browser


@contextmanager
def launch_detached_chromium(
    camera: Path, profile: Path
) -> Iterator[Callable[[], AbstractContextManager[Page]]]:
    """Yield a context manager that attaches to the browser's tab temporarily.

    While a debugger is attached, the tab retains every request body, so its memory grows.
    """

    @contextmanager
    def attach() -> Iterator[Page]:
        port = (profile / "DevToolsActivePort").read_text().split()[0]
        with sync_playwright() as playwright:
            page = (
                playwright.chromium.connect_over_cdp(f"http://127.0.0.1:{port}")
                .contexts[0]
                .pages[0]
            )
            page.set_default_timeout(120_000)
            yield page

    root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags = [*_QUIET, *root, *_build_camera_flags(camera), f"--user-data-dir={profile}"]
    command = [find_chromium() or "chromium", *flags, "--remote-debugging-port=0", "about:blank"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
        try:
            while browser.poll() is None and not (profile / "DevToolsActivePort").exists():
                time.sleep(0.5)
            yield attach
        finally:
            browser.terminate()


def _build_camera_flags(camera: Path | None) -> list[str]:
    fake = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    return [*fake, f"--use-file-for-fake-video-capture={camera}"] if camera else []


def write_camera_file(
    frames: Iterable[Pixels], frame_duration_s: float, size: tuple[int, int], path: Path
) -> Path:
    """Write Motion JPEG, which Chromium plays as a camera, in a loop."""
    with path.open("wb") as file:
        for pixels in frames:
            jpeg = encode_jpeg(np.asarray(Image.fromarray(pixels).resize(size)))
            file.write(jpeg * round(frame_duration_s * CAMERA_FPS))
    return path


def add_owner_cookie(page: Page) -> Page:
    """Authenticate `page` to any server that `run_server` has started without accounts."""
    cookie_name = get_cookie_name(TOKEN)
    page.context.add_cookies([{"name": cookie_name, "value": TOKEN, "url": "http://127.0.0.1"}])
    return page


def start_recording(page: Page, server: str = "") -> None:
    add_owner_cookie(page).goto(f"{server}/live")
    page.get_by_role("button", name="Turn the camera on").click()
    page.get_by_role("button", name="Start recording").click()


def sign_in(page: Page, name: str, password: str) -> None:
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
