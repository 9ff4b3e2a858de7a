"""Build a wheel, install it outside the checkout, and analyze the recording `argv[1]` with it."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from benchmarks.support.browser import add_owner_cookie, launch_chromium  # noqa: E402
from benchmarks.support.server import run_server  # noqa: E402


def run_command(*command: str | Path, cwd: Path) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def install(directory: Path) -> Path:
    """Install the wheel in an environment that reuses our dependencies, and return its `bin`."""
    run_command(sys.executable, "-m", "build", "--outdir", directory, ROOT, cwd=directory)
    venv.create(directory / "env", with_pip=True)
    programs = directory / "env" / "bin"
    [wheel] = directory.glob("*.whl")
    run_command(programs / "pip", "install", "--no-deps", wheel, cwd=directory)
    [packages] = directory.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    home = run_command(
        programs / "python", "-c", "import phaselib; print(phaselib.__file__)", cwd=directory
    )
    assert Path(home).is_relative_to(packages), home
    return programs


def main(recording: Path) -> None:
    with TemporaryDirectory() as name:
        directory = Path(name).resolve()
        command, library = install(directory) / "phaselib", directory / "library"
        result = json.loads(run_command(command, "analyze", recording, "--json", cwd=directory))
        assert result["procedure"] == "cholecystectomy" and result["segments"], result
        with (
            run_server(library, [str(command), "serve", "--port"], cwd=directory) as server,
            launch_chromium() as browser,
        ):
            page = add_owner_cookie(browser.new_page())
            page.set_default_timeout(120_000)
            page.goto(f"{server.url}/upload")
            page.locator(".zone input").set_input_files(recording)
            page.locator(".mini .segment").first.click()
            page.locator("button.step").first.wait_for()
    print("The installed wheel analyses and serves.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
