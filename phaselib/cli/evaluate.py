import json
from argparse import Namespace
from collections.abc import Iterator

from phaselib.cli.output import print_table, show_progress_bar
from phaselib.cli.training_options import find_cases, print_estimate, read_cases, read_settings
from phaselib.errors import PhaselibError
from phaselib.evaluation import plots, tables
from phaselib.evaluation.report import Report
from phaselib.evaluation.scoring import CasePredictions, make_report
from phaselib.procedures import Procedure
from phaselib.progress import Progress
from phaselib.system.files import write_atomically
from phaselib.training import cross_validation
from phaselib.training.dataset import Dataset, LabeledCase
from phaselib.training.factory import create_trainer
from phaselib.vision.model import Model
from phaselib.vision.registry import ModelRegistry


def run(arguments: Namespace) -> int:
    if arguments.report and not arguments.report.parent.is_dir():
        raise PhaselibError(f"{arguments.report.parent} is not a folder.")
    procedure = arguments.procedure
    if arguments.model:
        arguments.model = ModelRegistry(arguments.library).resolve_model(arguments.model, procedure)
        procedure = arguments.model.procedure.id
    dataset = read_cases(arguments, procedure)
    cases = find_cases(dataset, arguments.test) or cross_validation.list_testable_cases(
        dataset, arguments.stills
    )
    if not cases or not all(case.has_frames for case in cases):
        raise PhaselibError("A case can be tested only if it has a recording or stills.")
    with show_progress_bar() as progress:
        predictions = (_predict_with_model if arguments.model else _predict_with_folds)(
            dataset, cases, arguments, progress
        )
        report = make_report(dataset.procedure, list(predictions))
    titles = {case.name: str(case) for case in cases}
    if arguments.report:
        with write_atomically(arguments.report) as temporary_path:
            temporary_path.write_text(plots.render_html(report, dataset.procedure, titles), "utf-8")
    if arguments.json:
        print(json.dumps(report.to_dict()))
    else:
        _print_report(report, dataset.procedure, titles)
    return 0


def _predict_with_model(
    dataset: Dataset, cases: list[LabeledCase], arguments: Namespace, progress: Progress
) -> Iterator[CasePredictions]:
    if not (cases := cross_validation.list_held_out_cases(arguments.model.manifest, cases)):
        raise PhaselibError(
            f"{arguments.model.directory} was trained on every recording here, so its score "
            "would mean "
            "nothing. Drop --model to leave out each in turn."
        )
    model = Model.load(arguments.model, progress)
    for case in cases:
        yield cross_validation.predict_case(
            model, case, dataset, dense=arguments.dense, progress=progress
        )


def _predict_with_folds(
    dataset: Dataset, cases: list[LabeledCase], arguments: Namespace, progress: Progress
) -> Iterator[CasePredictions]:
    settings = read_settings(arguments, dataset.procedure.id)
    fold_count = arguments.folds or (1 if arguments.test else None)
    folds = cross_validation.plan_folds(dataset, cases, settings, fold_count)
    trainer = create_trainer(dataset, settings, progress)
    print_estimate(trainer.estimate_s(len(folds)))
    for case, model in cross_validation.iter_held_out(trainer, folds):
        features = None if case.files else trainer.get_features(model, case)
        yield cross_validation.predict_case(
            model, case, dataset, features, dense=arguments.dense, progress=progress
        )


def _print_report(report: Report, procedure: Procedure, titles: dict[str, str]) -> None:
    rows = tables.build_case_rows(report, titles)
    print_table(rows)
    print(f"Worst: {titles[report.worst.case]}, {report.worst.accuracy:.1%}.")
    print(tables.describe_top_n(report), *report.notes, "", sep="\n")
    print_table(tables.build_step_rows(report, procedure))
    print("\nTrue steps in rows, and the model's answers in columns:")
    print_table(
        [
            {"": f"{number} {score.step}"}
            | {str(column_number): str(count) for column_number, count in enumerate(row, 1)}
            for number, (score, row) in enumerate(
                zip(report.steps, report.confusion, strict=True), 1
            )
        ]
    )
    print(
        "",
        *(
            f"{heading}: {text}."
            for heading, text in tables.METRIC_DEFINITIONS.items()
            if heading in rows[0]
        ),
        sep="\n",
    )
