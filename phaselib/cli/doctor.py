import json
import os
import platform
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

from phaselib import __version__
from phaselib.cli import EXIT_BAD_INPUT
from phaselib.cli.output import print_columns, show_progress_bar
from phaselib.errors import PhaselibError
from phaselib.formatting import format_bytes, format_count
from phaselib.library import Library, View
from phaselib.network import model_hub
from phaselib.speech.isolation import CRASH_MESSAGE, prepare_transcriber
from phaselib.system import subprocesses
from phaselib.system.files import write_atomically
from phaselib.vision.devices import list_device_warnings, select_device
from phaselib.vision.recipes import RECIPES

_MODULE_BY_EXTRA = {"dask": "distributed", "hmm": "hmmlearn", "sites": "yt_dlp"}


def run(arguments: Namespace) -> int:
    view = View(library := Library(arguments.library))
    if corruption := library.find_corruption():
        raise PhaselibError(f"{corruption} Restore a backup.")
    models = _list_required_models(view)
    if arguments.fetch is not None:
        _fetch_models(models, Path(arguments.fetch) if arguments.fetch else None)
        _convert_active_models(view)
    report = _build_report(library, view, models)
    if arguments.json:
        print(json.dumps(report))
    else:
        _print_report(report)
    return EXIT_BAD_INPUT if report["model_faults"] else 0


def _list_required_models(view: View) -> list[model_hub.HubModel]:
    names = [recipe.backbone for recipe in RECIPES.values()]
    names += [model.manifest.backbone for model in view.registry.list_installed()]
    return [
        *(
            model_hub.get_backbone(name, view.registry.backbones_directory)
            for name in dict.fromkeys(names)
        ),
        model_hub.TRANSCRIBER,
        model_hub.EMBEDDER,
    ]


def _fetch_models(models: list[model_hub.HubModel], output_directory: Path | None) -> None:
    with show_progress_bar() as progress:
        for model in models:
            source_directory = model.find(progress)
            for name in model.files if output_directory else ():
                assert output_directory
                (target_path := output_directory / model.name / name).parent.mkdir(
                    parents=True, exist_ok=True
                )
                with write_atomically(target_path) as temporary_path:
                    (source_directory / name).copy(temporary_path)
        subprocesses.call_in_subprocess(
            prepare_transcriber, None, progress=progress, crash_message=CRASH_MESSAGE
        )


def _convert_active_models(view: View) -> None:
    from phaselib.vision.loading import load_predictor

    with show_progress_bar() as progress:
        for procedure in view.registry.get_active_directories():
            if not view.registry.get_load_error(procedure):
                load_predictor(view.registry.require_active(procedure), progress)


def _build_report(library: Library, view: View, models: list[model_hub.HubModel]) -> dict[str, Any]:
    import torch

    from phaselib.vision.precision import select_precision

    device = select_device()
    return {
        "phaselib": __version__,
        "python": platform.python_version(),
        "torch": torch.__version__,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "device_warnings": list_device_warnings(),
        "precision": str(select_precision(device)).removeprefix("torch."),
        "cores": os.process_cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "library": str(library.root),
        "library_bytes": sum(
            path.stat().st_size for path in library.root.rglob("*") if path.is_file()
        ),
        "free_bytes": library.get_free_bytes(),
        "cases": len(view.list_titles()),
        "missing_recordings": len(view.recording_importer.list_missing_files()),
        "accounts": len(view.accounts.list_all()),
        "in_use": {
            procedure: model.manifest.name
            for procedure in view.registry.get_active_directories()
            if (model := view.registry.get_active(procedure))
        },
        "model_faults": [
            *filter(None, map(view.registry.get_load_error, view.procedures.list_ids()))
        ],
        "models": {
            model.name: (directory := model.find_local()) and str(directory) for model in models
        },
        "extras": {name: bool(find_spec(module)) for name, module in _MODULE_BY_EXTRA.items()},
    }


def _print_report(report: dict[str, Any]) -> None:
    missing_count, extras = report["missing_recordings"], report["extras"]
    lines = [
        ("Software", "phaselib {phaselib}, Python {python}, torch {torch}".format_map(report)),
        ("Device", "{device}, in {precision}".format_map(report)),
        *(("", warning) for warning in report["device_warnings"]),
        (
            "Computer",
            f"{format_count(report['cores'], 'core')}, "
            f"{format_bytes(report['memory_bytes'])} of memory",
        ),
        ("Library", report["library"]),
        ("", f"{format_count(report['cases'], 'case')} in {format_bytes(report['library_bytes'])}"),
        *[("", f"{format_count(missing_count, 'recording')} missing: see `phaselib relink`")]
        * bool(missing_count),
        ("Disk", f"{format_bytes(report['free_bytes'])} free"),
        ("Accounts", str(report["accounts"] or "none, so only this computer is answered")),
        ("Extras", ", ".join(name for name in extras if extras[name]) or "none"),
        *(("In use", name) for name in report["in_use"].values()),
        *(("Damaged", fault) for fault in report["model_faults"]),
        *(
            ("Fetched" if directory else "Not fetched", name)
            for name, directory in report["models"].items()
        ),
    ]
    print_columns(lines, 2)
    if not all(report["models"].values()):
        print(
            "\nEach is downloaded when it is first needed, or now with `phaselib doctor --fetch`."
        )
