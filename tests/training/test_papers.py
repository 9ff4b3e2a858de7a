"""The papers' recipes, on a small VGG and small pictures, and Grad-CAM for every recipe."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

import phaselib
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.media.frames import read_frames
from phaselib.media.recording import probe_recording
from phaselib.training import loop, papers, sequences
from phaselib.training.batch_augmentation import augment_as_published
from phaselib.training.dataset import LabeledCase
from phaselib.training.dataset_reader import read_dataset
from phaselib.training.factory import create_trainer
from phaselib.training.trainer import Settings
from phaselib.vision.gradcam import compute_gradcam
from phaselib.vision.heads.papers import PAPER_HEADS, FrameNet
from phaselib.vision.model import list_run_indices
from phaselib.vision.recipes import RECIPES
from tests.support import load_model, write_random_backbone
from tests.synthetic import (
    CALOT,
    CATARACT,
    CHOLECYSTECTOMY,
    GALLBLADDER_DISSECTION,
    PREP,
    make_timeline,
    write_synthetic_video,
    write_table,
)

pytestmark = pytest.mark.slow

TRUTH = make_timeline((PREP, 64), (CALOT, 64), (GALLBLADDER_DISSECTION, 64))
LESSON = make_timeline((PREP, 32), (CALOT, 32), (GALLBLADDER_DISSECTION, 32))
SMALL_PROCEDURE = replace(CHOLECYSTECTOMY, input_size=(64, 64))


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    trained_directory = tmp_path_factory.mktemp("papers")
    for seed, name in enumerate("abc", 1):
        write_synthetic_video(trained_directory / f"{name}.mp4", LESSON, seed, fps=0.5)
    write_table(trained_directory / "timelines.csv", dict.fromkeys("abc", LESSON))
    dataset, backbone = (
        read_dataset(trained_directory, SMALL_PROCEDURE),
        write_random_backbone("vgg11"),
    )

    def train_recipe(
        recipe, progress=lambda *_: None, checkpoints=trained_directory / "checkpoints"
    ):
        epochs = 3 if RECIPES[recipe].fine_tuned else None
        settings = Settings(RECIPES[recipe], backbone, epochs=epochs, checkpoints=checkpoints)
        return create_trainer(dataset, settings, progress).fit()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(papers.PaperTrainer, "size", (64, 64))
        patch.setattr(papers, "_LEARNING_RATE", 3e-4)
        patch.setattr(papers, "_SAMPLE_COUNT", 32)
        patch.setattr(sequences, "MAX_EPOCHS", 1)
        yield train_recipe


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return write_synthetic_video(tmp_path_factory.mktemp("unseen") / "unseen.mp4", TRUTH, fps=0.5)


@pytest.fixture(scope="module", params=RECIPES)
def trained_directory(request, train, synthetic_model, tmp_path_factory):
    if request.param == "standard":
        return synthetic_model
    train(request.param).save(saved := tmp_path_factory.mktemp("model"))
    return saved


def test_frame_net_has_published_trainable_parameter_count():
    with torch.device("meta"):
        network = FrameNet(papers.PaperTrainer.size, len(CATARACT.step_ids))
    assert len(CATARACT.step_ids) == 14
    assert (
        sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
        == 21_767_694
    )


def test_bilstm_head_reads_90_steps_of_last_pooling_layer():
    with torch.device("meta"):
        head = PAPER_HEADS["vgg16-bilstm"](papers.PaperTrainer.size, 14)
    lstm = head.sequence[1].lstm
    assert (head.block, lstm.input_size, lstm.hidden_size) == (90, 8 * 8 * 512, 512)
    assert lstm.bidirectional


@pytest.mark.parametrize(("recipe", "width"), [("vgg16", 5), ("vgg16-lstm9", 9)])
def test_paper_head_depends_only_on_frames_in_window(recipe, width):
    head = PAPER_HEADS[recipe]((32, 32), 3).eval()
    head.register_statistics(step_shares=torch.ones(3) / 3)
    run = torch.rand(120, 512, requires_grad=True)
    head.compute_log_likelihoods(run, torch.zeros(120))[89, 0, 0].backward()
    assert run.grad.any(1).nonzero().ravel().tolist() == [*range(89 - width // 2, 90 + width // 2)]


def test_upsample_examples_repeats_rare_steps_as_published():
    steps = ("advanced_technique", "trypan_blue", "iris_manipulation", "subconjunctival_injection")
    steps += ("place_lens",)
    case = LabeledCase("a", make_timeline(*((step, 1) for step in steps), procedure=CATARACT))
    cache = papers.FrameCache("", np.arange(5.0), None, None, None)
    examples = papers.upsample_examples([case], [cache], steps, CATARACT)
    assert np.bincount([example.step for example in examples]).tolist() == [4, 8, 2, 2, 1]


def test_augment_as_published_rotates_frame_around_center():
    torch.manual_seed(0)
    spots = torch.zeros(60, 3, 256, 256)
    spots[..., 126:130, 206:210] = 255
    bright = (np.argwhere(frame[0].numpy() > 128) for frame in augment_as_published(spots))
    y, x = np.array([values.mean(axis=0) - 127.5 for values in bright]).T
    assert 71 < np.hypot(x, y).min() < 76
    assert 84 < np.hypot(x, y).max() < 89
    assert np.ptp(np.arctan2(y, x)) > 5.5


def test_recipe_finds_steps_and_warns_if_it_needs_complete_recording(trained_directory, unseen):
    analysis = phaselib.analyze(unseen, model=trained_directory)
    steps = load_model(trained_directory).manifest.steps
    undecoded_steps = np.array(steps)[analysis.predictions.probabilities.argmax(axis=1)]
    assert (undecoded_steps == TRUTH.get_steps_at(analysis.predictions.times_s)).mean() > 0.85
    assert compute_accuracy(analysis.timeline, TRUTH) > 0.6
    needs_whole = "-vgg16-" in analysis.model and "lstm" not in analysis.model
    assert any("needs a whole recording" in warning for warning in analysis.warnings) == needs_whole


def test_compute_gradcam_matches_autograd_over_whole_recording(
    trained_directory, unseen, monkeypatch
):
    monkeypatch.setattr("phaselib.vision.backbone.select_precision", lambda _: torch.float32)
    model = load_model(trained_directory)
    head = deepcopy(model.head).cpu()
    frames = read_frames(probe_recording(unseen), np.arange(0, 192, 2), 192)
    batches = list(model.iter_features((frame.time_s, frame.pixels) for frame in frames))
    times_s, features = map(np.concatenate, zip(*batches, strict=True))
    indices = list_run_indices(times_s, model.manifest.interval_s)

    maps = head.compute_maps(torch.tensor(features)).requires_grad_()
    scores = head.compute_log_likelihoods(
        head.embed(maps)[indices], torch.tensor(times_s[indices] / 192).float()
    )
    for number in (0, 45, 95):
        expected_scores = scores[indices == number].sum(1).mean(0)
        [gradient] = torch.autograd.grad(
            expected_scores[1] - expected_scores[2], maps, retain_graph=True
        )
        direct = (gradient[number].mean((0, 1)) * maps[number]).sum(-1).detach().numpy()
        actual_maps = compute_gradcam(
            model, model.embed_frames(batches), number, features[number : number + 1], 192
        )
        assert abs(direct).max() > 0
        assert actual_maps[1] - actual_maps[2] == pytest.approx(
            direct, abs=2e-3 * float(abs(direct).max())
        )


def test_fit_resumes_after_interruption_with_same_result(train, tmp_path, monkeypatch):
    shares = []

    def interrupt_once(stage, share):
        if stage.startswith("Fine-tuning"):
            shares.append(share)
            monkeypatch.setattr(loop, "SAVE_EVERY_S", 0 if len(shares) == 8 else 60)
            if len(shares) == 9:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("vgg16", interrupt_once, tmp_path)
    assert train("vgg16", interrupt_once, tmp_path).manifest.name == train("vgg16").manifest.name
    assert shares[8] > 0
    assert shares[9] == shares[8]


def test_training_loop_restores_best_epoch_after_early_stopping(tmp_path):
    network, losses, weights = torch.nn.Linear(1, 1), iter([3, 1, 2, 2, 2, 0]), []

    def get_validation_loss():
        weights.append(network.weight.item())
        return next(losses)

    lesson = loop.TrainingLoop(
        "", network, 0.1, 9, 2, lambda _: network.weight.sum(), get_validation_loss
    )
    lesson.run(tmp_path / "checkpoint", lambda *_: None)
    assert len(weights) == 5
    assert network.weight.item() == weights[1]
