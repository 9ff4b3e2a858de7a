import json
from argparse import Namespace

from phaselib.cli.output import print_table
from phaselib.errors import PhaselibError
from phaselib.library import Library, View
from phaselib.library.model_store import ModelStore


def run(arguments: Namespace) -> int:
    models = View(Library(arguments.library)).models
    if arguments.action == "use":
        model = models.registry.find_by_name(arguments.name)
        models.activate(model)
        print(f"{model.manifest.name} now analyses {model.manifest.procedure}.")
    elif arguments.action == "export":
        if arguments.file.exists():
            raise PhaselibError(f"{arguments.file} exists already. Choose another name.")
        models.export(models.registry.find_by_name(arguments.name), arguments.file)
    elif arguments.action == "import":
        name = models.import_model(arguments.file, arguments.file.name).manifest.name
        print(f"Imported. To put it to use: phaselib models use {name}")
    else:
        _print_models(models, arguments.json)
    return 0


def _print_models(models: ModelStore, as_json: bool) -> None:
    active_directories = models.registry.get_active_directories().values()
    rows = [
        {
            "model": model.manifest.name,
            "procedure": model.manifest.procedure,
            "recipe": model.manifest.recipe,
            "bundled": model.bundled,
            "in_use": model.directory in active_directories,
        }
        for model in models.registry.list_installed()
    ]
    if as_json:
        print(*map(json.dumps, rows), sep="\n")
    else:
        boolean_labels: dict[object, str] = {True: "yes", False: ""}
        print_table(
            [
                {key: boolean_labels.get(value, str(value)) for key, value in row.items()}
                for row in rows
            ]
        )
