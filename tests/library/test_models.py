import json
import shutil
import zipfile

import pytest

from phaselib import PhaselibError, read_timelines
from phaselib.library import CaseDetails, Library, View
from phaselib.library.job_options import (
    TrainingOptions,
)
from phaselib.library.model_store import ModelStore
from phaselib.training.dataset import LabeledCase
from tests.support import add_procedure, parse_json_lines, run_cli, run_jobs
from tests.synthetic import (
    CALOT,
    CLIP,
    PREP,
    STEPS,
    list_steps,
    make_timeline,
    write_synthetic_video,
    write_table,
)

CHOLE = "cholecystectomy"


def test_model_store_trains_validates_activates_and_reverts_model(
    library_with_model, view, synthetic_dataset, cholecystectomy_video, tmp_path, monkeypatch
):
    library, models = library_with_model, view.models
    first = view.registry.get_active(CHOLE)
    monkeypatch.setattr(ModelStore, "get_base_model", lambda *_: first)
    truths = read_timelines(synthetic_dataset / "timelines.csv", CHOLE)
    # The first is a training case of the first model, under another title.
    paths = [synthetic_dataset / "case0.mp4"]
    paths += [
        write_synthetic_video(tmp_path / f"own{n}.mp4", truths[f"case{n}"], n, fps=0.5)
        for n in (1, 2)
    ]
    *ids, draft = (
        view.recording_importer.add_by_path(p, CaseDetails(CHOLE)).case_id
        for p in (*paths, cholecystectomy_video)
    )
    run_jobs(library, "analysis")
    for number, (case_id, truth) in enumerate(zip(ids, truths.values(), strict=True)):
        with pytest.raises(
            PhaselibError, match=f"at least three operations, and there .* {number}"
        ):
            models.train(CHOLE, [*ids, draft])
        view.revisions.store(view.get_case(case_id), truth)
    view.edit(ids[:1], title="renamed")

    monkeypatch.setattr(LabeledCase, "iter_frames", lambda *_: pytest.fail("it read a video again"))
    models.train(CHOLE, [*ids, draft])
    with pytest.raises(PhaselibError, match="being trained already"):
        models.train(CHOLE, ids)
    run_jobs(library, "training")
    new = models.registry.find_by_name(
        models.get_training_job().get_options(TrainingOptions).model_id
    )
    check = models.read_validation(new)
    assert draft not in new.manifest.trained_on
    assert models.get_training_job().get_options(TrainingOptions).estimate_s > 0
    assert [score.case for score in check.report.cases] == ids[1:]
    assert [score.case for score in check.incumbent_scores] == ids[1:]
    assert check.report.worst.accuracy > 0.9
    assert "in 2 cases that it had not" in check.summarize()

    assert view.registry.get_active(CHOLE).id == first.id
    models.activate(new)
    assert view.analyze([*ids, draft]) == 1
    run_jobs(library, "analysis")
    assert view.get_case(draft).model == new.manifest.name
    with pytest.raises(PhaselibError, match="in use cannot be deleted"):
        models.delete(new)
    models.activate(models.get_previous(CHOLE))
    assert view.registry.get_active(CHOLE).id == first.id

    view.delete(ids)
    assert [path.name for path in (library.root / "features").iterdir()] == [draft]


def test_train_supports_custom_procedure_from_file_and_labeled_cases(
    capsys, library, view, tiny_backbone, tmp_path, monkeypatch
):
    truth = make_timeline((PREP, 20), (CALOT, 20))
    for seed, name in enumerate("abc"):
        write_synthetic_video(tmp_path / f"{name}.mp4", truth, seed, fps=1)
    write_table(tmp_path / "labels.csv", dict.fromkeys("abc", truth))
    run_cli(capsys, "import", tmp_path / "labels.csv", "--procedure", add_procedure(library.root))
    status, out, _ = run_cli(capsys, "train", "--backbone", tiny_backbone)
    assert status == 0
    assert "no example of these steps and will not find them: close." in out
    assert "in 3 cases that it had not seen" in out
    name = out.split()[-1]
    assert run_cli(capsys, "models", "export", name, tmp_path / "m.phaselib")[0] == 0
    assert "check.json" not in zipfile.ZipFile(tmp_path / "m.phaselib").namelist()

    monkeypatch.setenv("PHASELIB_LIBRARY", str(tmp_path / "another hospital"))
    assert run_cli(capsys, "models", "import", tmp_path / "m.phaselib")[0] == 0
    assert run_cli(capsys, "models", "use", name)[0] == 0
    assert {"model": name, "in_use": True}.items() <= parse_json_lines(
        run_cli(capsys, "models", "--json")[1]
    )[0].items()
    _, out, _ = run_cli(capsys, "analyze", tmp_path / "a.mp4", "--procedure", "hernia", "--json")
    assert [segment["step"] for segment in json.loads(out)["segments"]] == ["open", "mesh"]


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("model.safetensors", lambda data: data[:-4] + b"\1\2\3\4"),
        ("manifest.json", lambda data: data.replace(b'"name": "', b'"name": "../')),
        ("manifest.json", lambda data: data[:50]),
    ],
)
def test_import_model_rejects_modified_archive(library_with_model, view, tmp_path, member, change):
    view.models.export(view.registry.get_active(CHOLE), tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, change(good.read(name)) if name == member else good.read(name))
    other = Library(tmp_path / "other")
    with pytest.raises(PhaselibError, match=r"^bad\b.* is damaged"):
        View(other).models.import_model(tmp_path / "bad", "bad")
    assert not list(other.root.glob("models/*"))
    assert not list(other.incoming.iterdir())


def test_registry_disables_bundled_model_for_overridden_procedure(library, view):
    add_procedure(library.root, "cataract")
    assert list(view.models.registry.get_active_directories()) == [CHOLE]


def test_gallery_has_samples_of_each_step_until_timeline_changes(
    library_with_model, view, cholecystectomy_video
):
    library, model = library_with_model, view.registry.get_active(CHOLE)
    case_id = view.recording_importer.add_by_path(cholecystectomy_video, CaseDetails(CHOLE)).case_id
    run_jobs(library, "analysis")
    for keeps_features in (True, False):
        if not keeps_features:
            shutil.rmtree(library.get_features_directory(case_id))
        view.galleries.request_job(view.get_case(case_id), model)
        run_jobs(library, "gallery")
        case = view.get_case(case_id)
        samples = view.galleries.list_samples(case, model)
        for step in STEPS:
            step_samples = [sample for sample in samples.values() if sample.step == step]
            assert set(case.timeline.get_steps_at([sample.time_s for sample in step_samples])) == {
                step
            }
            by_probability = sorted(
                step_samples, key=lambda sample: (sample.probabilities[step], sample.kind)
            )
            assert (by_probability[0].kind, by_probability[-1].kind) == ("doubtful", "typical")
    assert view.galleries.get_image(case, min(samples)).startswith(b"\xff\xd8")
    view.revisions.store(case, case.timeline)
    assert view.galleries.list_samples(view.get_case(case_id), model) == samples
    view.revisions.store(view.get_case(case_id), make_timeline((CLIP, 590)))
    assert list_steps(view.get_case(case_id).timeline) == [CLIP]
    assert not view.galleries.list_samples(view.get_case(case_id), model)
