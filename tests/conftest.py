import shutil
import subprocess
from collections import Counter

import pytest
from filelock import FileLock
from hypothesis import settings

from phaselib.cli import main
from phaselib.library import CaseDetails, Library, View
from phaselib.system.paths import get_cache_directory, resolve_library_directory
from tests.support import SHARED, skip_unless, write_random_backbone
from tests.synthetic import (
    CATARACT_TIMELINE,
    CLIP,
    make_canonical_timeline,
    make_timeline,
    write_cataract_video,
    write_synthetic_video,
    write_table,
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

_SLOW_FIXTURES = {"damaged_recordings", "edge_case_recordings", "real_data", "tiny_backbone"}
_LONG_FILES = {"test_demo.py", "test_model_training.py", "test_department_server.py"}


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that no worker runs one alone at the end."""
    test_counts = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.name not in _LONG_FILES, -test_counts[item.path]))


def pytest_itemcollected(item):
    """Mark a test by the fixtures that it uses, directly or through other fixtures."""
    if "browser" in item.fixturenames:
        item.add_marker("browser")
    if _SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def _isolated_directories(tmp_path_factory, build_shared_directory):
    """Keep every test and its child processes out of the user's own directories."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("LIBRARY", "BACKBONES", "CACHE"):
            patch.setenv(f"PHASELIB_{name}", str(tmp_path_factory.mktemp(name.lower())))
        # Exporting a graph takes seconds, so all workers share them.
        graphs_directory = build_shared_directory("graphs", lambda _: None)
        (get_cache_directory() / "graphs").symlink_to(graphs_directory)
        yield


@pytest.fixture(autouse=True)
def _isolated_library(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASELIB_LIBRARY", str(tmp_path / "library"))


@pytest.fixture(scope="session")
def build_shared_directory(tmp_path_factory, worker_id):
    """Return a builder of directories that only the first pytest worker to request fills."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == "master" else base.parent

    def build_directory(name, fill):
        with FileLock(base / f"{name}.lock"):
            if not (base / name).exists():
                fill(partial := tmp_path_factory.mktemp(name))
                partial.rename(base / name)
        return base / name

    return build_directory


@pytest.fixture(scope="session")
def tiny_backbone():
    return write_random_backbone("test_convnext")


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    timelines = {
        f"case{n}": make_canonical_timeline(50 + 5 * n, 120, 60, 100 - 5 * n, 50, 60, 50)
        for n in range(3)
    }
    for seed, (name, timeline) in enumerate(timelines.items(), 100):
        write_synthetic_video(directory / f"{name}.mp4", timeline, seed, fps=0.5)
    write_table(directory / "timelines.csv", timelines)
    return directory


@pytest.fixture(scope="session")
def synthetic_model(build_shared_directory, synthetic_dataset, tiny_backbone, tmp_path_factory):
    def train(directory):
        options = ["--procedure", "cholecystectomy", "--backbone", tiny_backbone]
        unlike_path = write_cataract_video(tmp_path_factory.mktemp("unlike") / "eye.mp4", seed=50)
        options += ["--unlike", str(unlike_path.parent)]
        assert main(["train", str(synthetic_dataset), *options, "--out", str(directory)]) == 0

    return build_shared_directory("model", train)


@pytest.fixture(scope="session")
def cholecystectomy_video(tmp_path_factory):
    """A recording of `make_canonical_timeline()` that no model was trained on."""
    return write_synthetic_video(
        tmp_path_factory.mktemp("operation") / "operation.mp4", make_canonical_timeline()
    )


@pytest.fixture(scope="session")
def cataract_model(build_shared_directory, tiny_backbone, synthetic_dataset):
    def train(directory):
        for seed, name in enumerate("ab", 1):
            write_cataract_video(directory / f"{name}.mp4", seed)
        write_table(directory / "timelines.csv", {"a": CATARACT_TIMELINE, "b": CATARACT_TIMELINE})
        options = ["--backbone", tiny_backbone, "--out", str(directory / "m")]
        options += ["--unlike", str(synthetic_dataset)]
        assert main(["train", str(directory), *options]) == 0

    return build_shared_directory("eyes", train) / "m"


@pytest.fixture(scope="session")
def cataract_video(tmp_path_factory):
    return write_cataract_video(tmp_path_factory.mktemp("eye") / "eye.mp4")


@pytest.fixture
def library():
    return Library(resolve_library_directory())


@pytest.fixture
def view(library):
    return View(library)


@pytest.fixture
def library_with_model(library, synthetic_model):
    shutil.copytree(synthetic_model, library.root / "models" / "cholecystectomy")
    return library


@pytest.fixture
def library_with_models(library_with_model, cataract_model):
    shutil.copytree(cataract_model, library_with_model.root / "models" / "cataract")
    return library_with_model


@pytest.fixture(scope="session")
def real_data():
    skip_unless((SHARED / "data").is_dir(), "the real data is not in ../shared/data")
    return SHARED / "data"


def run_shared_tool(build_shared_directory, name):
    """Return the directory of recordings that a script in `../shared/tools` writes."""
    script = SHARED / "tools" / name
    skip_unless(script.is_file(), f"../shared/tools/{name} is missing")
    skip_unless(
        shutil.which("ffmpeg") and shutil.which("bash"), "making them needs ffmpeg and bash"
    )
    return build_shared_directory(
        name,
        lambda path: subprocess.run(["bash", script, path], check=True, stdin=subprocess.DEVNULL),
    )


@pytest.fixture(scope="session")
def edge_case_recordings(build_shared_directory):
    """Twenty-second recordings in unusual formats, whose luma encodes the timestamp."""
    return run_shared_tool(build_shared_directory, "awkward-recordings")


@pytest.fixture(scope="session")
def damaged_recordings(build_shared_directory):
    return run_shared_tool(build_shared_directory, "damaged-recordings")


@pytest.fixture
def add_case(view, tmp_path):
    """Return a function that adds a short, unique recording and returns its case id."""
    seeds = iter(range(1000))

    def add_recording(
        name="a", procedure="cholecystectomy", upload=False, suffix=".mp4", **details
    ):
        path = write_synthetic_video(
            tmp_path / f"{name}{suffix}", make_timeline((CLIP, 10)), next(seeds)
        )
        if upload:
            return view.uploads.add_file(path, path.name, CaseDetails(procedure, **details)).case_id
        return view.recording_importer.add_by_path(path, CaseDetails(procedure, **details)).case_id

    return add_recording
