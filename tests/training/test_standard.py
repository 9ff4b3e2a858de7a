import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from phaselib import PhaselibError
from phaselib.decoding.prior import Prior
from phaselib.evaluation.scoring import score_case
from phaselib.media.recording import probe_recording
from phaselib.pipeline.video import analyze_video
from phaselib.timeline import IDLE, Span
from phaselib.training.cross_validation import iter_held_out, predict_case
from phaselib.training.dataset import Dataset, LabeledCase, Still
from phaselib.training.dataset_reader import read_dataset
from phaselib.training.factory import create_trainer
from phaselib.training.instrument_priors import compute_cue_statistics
from phaselib.training.trainer import Settings
from tests.support import load_model, write_random_backbone
from tests.synthetic import (
    CALOT,
    CATARACT,
    CATARACT_TIMELINE,
    CHOLECYSTECTOMY,
    CLIP,
    PREP,
    STEPS,
    draw_scene,
    draw_stripes,
    list_steps,
    make_canonical_timeline,
    make_timeline,
    write_cataract_video,
    write_table,
)


@pytest.fixture
def data(synthetic_dataset, tmp_path):
    return shutil.copytree(synthetic_dataset, tmp_path / "data")


@pytest.fixture
def trainer(tiny_backbone):
    return lambda dataset, **more: create_trainer(dataset, Settings(backbone=tiny_backbone, **more))


def make_cataract_case(name, timeline, still_count=True):
    return LabeledCase(name, timeline, stills=(Still(0, None),) * still_count)


def test_iter_held_out_matches_training_without_held_out_case(data, trainer):
    (data / "tools.csv").write_text(
        "case,tool,start,end\ncase0,Hook,50,170\ncase1,Clipper,175,235\n"
    )
    dataset = read_dataset(data, CHOLECYSTECTOMY)
    [(case, fold)] = iter_held_out(trainer(dataset), [dataset.cases[:1]])
    never_had_it = trainer(dataset.exclude_cases([case.name])).fit()
    assert fold.manifest.trained_on == ("case1", "case2")
    assert fold.manifest.instruments == ("clipper",)
    assert fold.manifest.to_json() == never_had_it.manifest.to_json()
    torch.testing.assert_close(fold.head.state_dict(), never_had_it.head.state_dict())


def test_fit_uses_stills_and_negative_examples(data, trainer, tmp_path):
    rng = np.random.default_rng(0)
    (data / "case2.mp4").unlink()
    Image.fromarray(draw_scene(CLIP, rng)).save(data / "a.jpg")
    (data / "stills.csv").write_text("file,case,time_s\na.jpg,case2,200\n")
    (tmp_path / "unlike").mkdir()
    Image.fromarray(draw_stripes()).save(tmp_path / "unlike" / "board.png")
    model = trainer(read_dataset(data, CHOLECYSTECTOMY), negatives_path=tmp_path / "unlike").fit()
    assert model.manifest.trained_on == ("case0", "case1", "case2")
    assert model.predict(
        [(0, draw_scene(CLIP, rng)), (1, draw_stripes())], 2
    ).is_negative.tolist() == [
        False,
        True,
    ]


def test_predict_case_scores_individually_labeled_stills(tmp_path, trainer):
    rng, rows = np.random.default_rng(0), ["file,case,step"]
    for number, step in enumerate([PREP, CALOT, CLIP] * 6 + [PREP]):
        Image.fromarray(draw_scene(step, rng)).save(tmp_path / f"{number}.jpg")
        rows.append(f"{number}.jpg,op{number // 6 % 3},{step if number < 18 else 'unclear'}")
    (tmp_path / "stills.csv").write_text("\n".join(rows))
    write_table(tmp_path / "timelines.csv", {"other": make_canonical_timeline()})
    dataset = read_dataset(tmp_path, CHOLECYSTECTOMY)
    [(case, model)] = iter_held_out(trainer(dataset), [dataset.cases_with_frames[:1]])
    answers = predict_case(model, case, dataset)
    assert answers.predicted.tolist() == [PREP, CALOT, CLIP] * 2
    assert answers.true.tolist() == [PREP, CALOT, CLIP] * 2
    assert score_case(answers).segments is None
    assert "only 12 single pictures of 2 operations" in model.manifest.caution
    assert model.manifest.prior.lengths_s.max() == 590


def test_fit_from_base_model_keeps_license_and_learns_new_steps(
    synthetic_dataset, trainer, tmp_path
):
    dataset = read_dataset(synthetic_dataset, CHOLECYSTECTOMY)
    early = [
        replace(case, timeline=make_timeline((PREP, 50), (CALOT, 120))) for case in dataset.cases
    ]
    trainer(replace(dataset, cases=tuple(early[::2])), licence="CC0").fit().save(tmp_path)
    model = trainer(dataset.exclude_cases(["case0"]), start_from=tmp_path).fit()
    assert (model.manifest.licence, model.manifest.steps) == ("CC0", STEPS)
    assert set(model.manifest.trained_on) == {"case0", "case1", "case2"}
    assert torch.equal(model.head.mean, load_model(tmp_path).head.mean)
    assert score_case(predict_case(model, dataset.cases[0], dataset)).accuracy > 0.9


def test_compute_cue_statistics_selects_only_step_specific_instrument():
    instruments = {"clipper": [Span(210, 280)], "grasper": [Span(0, 590)]}
    case = LabeledCase("a", make_canonical_timeline(), (), (), instruments)
    fed = np.array([[1.0, 1], [0, 1]])
    cues = compute_cue_statistics([case], STEPS, list(instruments), fed, np.array([0.25, 0.75]))
    assert cues["cue_instruments"].tolist() == [0]
    assert cues["cue_shares"].tolist() == pytest.approx([0.75, 0.25], abs=0.01)
    assert cues["cue_given_step"][:, 1].round().tolist() == [0, 0, 1, 0, 0, 0, 0]


def test_create_trainer_rejects_single_case(data, trainer):
    with pytest.raises(PhaselibError, match="at least two operations, and there is 1"):
        trainer(read_dataset(data, CHOLECYSTECTOMY).exclude_cases(["case1", "case2"]))


def test_fit_rejects_labels_longer_than_recording(data, trainer):
    (data / "case0-phase.txt").write_text("0\t0\n3000\t1\n6000\t2\n")
    with pytest.raises(PhaselibError, match=r"case0 last 50:00, but case0\.mp4 lasts 8:10"):
        trainer(read_dataset(data, CHOLECYSTECTOMY, fps=3)).fit()


def test_fit_rejects_backbone_that_requires_square_input(data):
    settings = Settings(backbone=write_random_backbone("vit_tiny_patch16_224"))
    with pytest.raises(PhaselibError, match="vit_tiny_patch16_224 cannot serve as a backbone"):
        create_trainer(read_dataset(data, CHOLECYSTECTOMY), settings).fit()


def test_fit_learns_idle_if_only_one_case_marks_it(tmp_path, trainer, cataract_video):
    for seed, name in enumerate("abc", 1):
        write_cataract_video(tmp_path / f"{name}.mp4", seed)
    timelines = {
        "a": CATARACT_TIMELINE,
        "b": CATARACT_TIMELINE.remove_idle(),
        "c": CATARACT_TIMELINE.remove_idle(),
    }
    dataset = read_dataset(write_table(tmp_path / "timelines.csv", timelines).parent, CATARACT)
    assert [case.timeline.marks_idle for case in dataset.cases] == [True, False, False]
    assert list_steps(
        analyze_video(probe_recording(cataract_video), trainer(dataset).fit()).timeline
    ) == list_steps(CATARACT_TIMELINE)


def test_dataset_uses_timeline_without_idle_for_prior_and_notes_it():
    cases = (
        make_cataract_case("a", CATARACT_TIMELINE),
        make_cataract_case("b", CATARACT_TIMELINE),
        make_cataract_case("c", CATARACT_TIMELINE.remove_idle(), False),
    )
    dataset = Dataset(CATARACT, cases)
    dataset.check()
    assert dataset.list_notes()[0].startswith("1 of its 3 timelines mark no idle time")
    mixed, alike = (
        Prior.fit(CATARACT, timelines) for timelines in (dataset.timelines, [CATARACT_TIMELINE] * 3)
    )
    assert mixed.mean_s[:2] == pytest.approx(alike.mean_s[:2], rel=0.1)


def test_dataset_omits_idle_class_if_no_case_marks_it():
    dataset = Dataset(
        CATARACT, tuple(make_cataract_case(name, CATARACT_TIMELINE.remove_idle()) for name in "ab")
    )
    assert IDLE not in dataset.effective_procedure.step_ids
    assert "mark no idle time" in dataset.list_notes()[0]
