"""The bundled models on real pictures. Their backbones are downloaded if they are not here."""

import hashlib
import shutil
import subprocess

import numpy as np
import pytest

from benchmarks.support.domain_shifts import DOMAIN_SHIFTS
from phaselib import Refusal, analyze
from phaselib.media.frames import read_frames
from phaselib.media.recording import probe_recording
from phaselib.pipeline.sampling import sample_preview
from phaselib.pipeline.video import analyze_video
from phaselib.system.paths import resolve_library_directory
from phaselib.training.dataset import read_still
from phaselib.vision.loading import load_predictor
from phaselib.vision.recognition import Votes
from phaselib.vision.registry import ModelRegistry
from tests.support import skip_unless
from tests.synthetic import CALOT, GALLBLADDER_DISSECTION, RETRACTION, encode, list_steps

CLIP_STEPS = {
    "video05": RETRACTION,
    "video18": CALOT,
    "video43": CALOT,
    "video47": GALLBLADDER_DISSECTION,
}


@pytest.fixture(scope="module")
def model(real_data):
    return load_predictor(
        ModelRegistry(resolve_library_directory()).require_active("cholecystectomy")
    )


@pytest.fixture(scope="module")
def cataract_model(real_data):
    return load_predictor(ModelRegistry(resolve_library_directory()).require_active("cataract"))


def clip(real_data, case):
    [path] = (real_data / "cholecystectomy" / "clips").glob(f"{case}-*.mp4")
    return probe_recording(path)


def test_model_card_names_hash_of_its_weights():
    models = ModelRegistry(resolve_library_directory()).list_installed()
    assert len(models) == 3
    for other_model in models:
        weights = hashlib.sha256(
            (other_model.directory / "model.safetensors").read_bytes()
        ).hexdigest()
        assert other_model.manifest.name.endswith(weights[:8])
        assert other_model.manifest.name in (other_model.directory / "README.md").read_text("utf-8")


# This model needs whole recordings. It mislabels the other two clips as the preceding step.
@pytest.mark.parametrize("case", ["video05", "video18"])
def test_analyze_with_compact_bilstm_finds_step_of_real_clip(real_data, case):
    step = CLIP_STEPS[case]
    analysis = analyze(clip(real_data, case).path, model="vgg16-bilstm")
    assert "bilstm-compact" in analysis.model
    assert analysis.frame_count == 8
    assert list_steps(analysis.timeline) == [step]


@pytest.mark.parametrize(("case", "step"), CLIP_STEPS.items())
def test_analyze_finds_step_of_real_clip(real_data, model, cataract_model, case, step):
    assert list_steps(analyze(clip(real_data, case).path).timeline) == [step]


@pytest.mark.parametrize("look", DOMAIN_SHIFTS)
def test_predict_accepts_real_surgery_under_domain_shift(real_data, model, cataract_model, look):
    for case in ("video18", "video43", "video47"):
        frames = read_frames(clip(real_data, case), [0, 10, 20, 30], 448)
        images = [(frame.time_s, DOMAIN_SHIFTS[look](frame.pixels)) for frame in frames]
        assert not model.predict(images, 32).is_ood
        assert cataract_model.predict(images, 32).is_ood


@pytest.mark.parametrize("directory", ["other-hospital", "stills/video02"])
def test_analyze_detects_cataract_procedure_in_real_stills(
    real_data, model, cataract_model, tmp_path, directory
):
    paths = sorted((real_data / "cataract" / directory).glob("*.jpg"))[:12]
    stills = (np.ascontiguousarray(read_still(path, 448)[:250, :440]) for path in paths)
    eye = encode(tmp_path / "eye.mp4", stills, 1)
    with pytest.raises(Refusal, match="does not look like"):
        analyze_video(probe_recording(eye), model)
    analysis = analyze(eye)
    assert analysis.timeline.procedure == "cataract"
    assert not analysis.timeline.out_of_view
    assert "iris_manipulation" in analysis.timeline.not_assessed


@pytest.mark.parametrize("side", [224, 448])
def test_votes_select_procedure_of_every_real_recording(real_data, model, cataract_model, side):
    paths = [*real_data.glob("cholecystectomy/*/*.mp4"), *real_data.glob("cataract-*/*/*.mp4")]
    assert len(paths) == 16
    for recording in map(probe_recording, paths):
        frames = read_frames(recording, sample_preview(recording, 4), side)
        samples = [(frame.time_s, frame.pixels) for frame in frames]
        votes = Votes.count(
            [
                candidate.predict(samples, recording.duration_s)
                for candidate in (model, cataract_model)
            ]
        )
        assert votes.contenders == ["cataract" in recording.path.parts[-3]], recording.name


@pytest.mark.parametrize("source", ["testsrc", "testsrc2", "smptehdbars", "mandelbrot", "color"])
def test_analyze_rejects_test_pattern_or_black_recording(model, cataract_model, tmp_path, source):
    skip_unless(shutil.which("ffmpeg"), "making test patterns needs ffmpeg")
    path = tmp_path / "pattern.mp4"
    options = f"-v error -nostdin -f lavfi -i {source}=s=640x360:r=2 -t 8 -pix_fmt yuv420p"
    subprocess.run(["ffmpeg", *options.split(), path], check=True)
    with pytest.raises(Refusal, match="black" if source == "color" else "does not look like"):
        analyze(path)
