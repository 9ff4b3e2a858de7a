"""The argument parser of the `phaselib` command."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from phaselib import __version__
from phaselib.formats.options import FIELDS
from phaselib.formats.times import TIME_UNITS
from phaselib.vision.recipes import RECIPES, STANDARD

_PROCEDURE_HELP = "cholecystectomy, cataract, or your own"
_MODEL_ACTIONS = {
    "use": "analyse with this model from now on",
    "export": "write a model as one file",
    "import": "add a model from its file",
}


_ACCOUNT_ACTIONS = {
    "add": "give someone an account",
    "password": "set a new password",
    "role": "change what they may do",
    "revoke": "sign them out everywhere",
    "remove": "take the account away; their cases stay",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.suggest_on_error = True

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    library_parser = _Parser(add_help=False)
    library_parser.add_argument(
        "--library",
        metavar="DIR",
        default=argparse.SUPPRESS,
        help="the library's folder (default: PHASELIB_LIBRARY, or your data folder)",
    )
    json_parser = _Parser(add_help=False)
    json_parser.add_argument(
        "--json", action="store_true", help="print only JSON on standard output"
    )
    procedure_parser = _Parser(add_help=False)
    procedure_parser.add_argument("--procedure", metavar="P", help=_PROCEDURE_HELP)
    fps_parser = _Parser(add_help=False)
    fps_parser.add_argument("--fps", type=float, help="the frame rate of labels that count frames")
    training_parser = _build_training_parser()
    model_parser = _Parser(add_help=False)
    model_parser.add_argument(
        "--model", metavar="M", type=Path, help="a folder, a name or a recipe"
    )
    model_parser.add_argument("--dense", action="store_true", help="look at every second (slower)")

    root = _Parser(
        "phaselib",
        description="Timelines of surgical steps from recordings.",
        parents=[library_parser],
    )
    root.add_argument("--version", action="version", version=f"phaselib {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, help_text: str, *parents: _Parser) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=help_text, description=help_text, parents=[*parents, library_parser]
        )

    serve = add_command("serve", "open the dashboard")
    demo = add_command("demo", "open the dashboard on a sample department, in a library of its own")
    demo.add_argument("--fresh", action="store_true", help="drop what you have changed in it")
    for subparser in (serve, demo):
        subparser.add_argument("--host", default="127.0.0.1", help="default: only this computer")
        subparser.add_argument("--port", type=int, help="default: 8501, or the next free one")
    serve.add_argument("--cert", metavar="FILE", type=Path, help="a TLS certificate, as PEM")
    serve.add_argument("--key", metavar="FILE", type=Path, help="its private key")
    serve.add_argument("--proxy", metavar="IP", help="a proxy that does TLS in our place")

    analyze = add_command(
        "analyze",
        "print the timeline of each recording, and store nothing",
        procedure_parser,
        model_parser,
        json_parser,
    )
    analyze.add_argument("files", metavar="FILE", type=Path, nargs="+")
    analyze.add_argument(
        "--signals",
        choices=["video", "speech", "both", "paper"],
        default="both",
        help="what to go by; paper is both, with equal weights (default: both)",
    )
    analyze.add_argument("--language", metavar="CODE", help="such as en or es (default: detected)")
    analyze.add_argument("--transcriber", metavar="T", help="a faster-whisper name or folder")
    analyze.add_argument("--microphone", metavar="FILE", type=Path, help="separate sound")
    analyze.add_argument(
        "--offset", metavar="S", type=float, default=0, help="how long after the video it starts"
    )
    analyze.add_argument(
        "--anyway", action="store_true", help="even if it looks like something else"
    )

    add = add_command(
        "add", "add recordings to the library and analyse them", procedure_parser, json_parser
    )
    _add_bulk_import_arguments(add)

    relink = add_command("relink", "find recordings that have moved, by their content")
    relink.add_argument("folder", metavar="FOLDER", type=Path, help="where they may be now")

    _add_import_arguments(
        add_command(
            "import", "add labelled cases, or a log, to the library", fps_parser, json_parser
        )
    )

    export = add_command("export", "write the library's timelines", procedure_parser)
    export.add_argument("cases", metavar="CASE", nargs="*", help="titles or ids (default: all)")
    export.add_argument("--format", choices=["csv", "xlsx", "via", "json", "vtt"])
    export.add_argument("--out", metavar="FILE", type=Path, help="default: standard output")

    comparison_parser, subject_help = (
        _build_comparison_parser(),
        "a case's title or id, or a surgeon's name",
    )
    compare = add_command(
        "compare", "compare a case or a trainee", procedure_parser, comparison_parser, json_parser
    )
    compare.add_argument("subject", metavar="CASE|SURGEON", help=subject_help)

    report = add_command("report", "write a PDF report", procedure_parser, comparison_parser)
    report.add_argument("subject", metavar="CASE|SURGEON", nargs="?", help=subject_help)
    report.add_argument("--all-trainees", action="store_true", help="an overview, then each one")
    report.add_argument(
        "--committee",
        action="store_true",
        help="the committee's packet, by default of the last six months; --out may end in .xlsx",
    )
    report.add_argument(
        "--out", metavar="FILE", type=Path, default="report.pdf", help="default: report.pdf"
    )

    train = add_command(
        "train",
        "fit a model to labelled cases",
        training_parser,
        fps_parser,
        procedure_parser,
        json_parser,
    )
    train.add_argument(
        "--out", metavar="DIR", type=Path, help="default: among the library's models"
    )
    train.add_argument("--licence", default="", help="the terms of the data, kept with the model")
    train.add_argument(
        "--note", metavar="TEXT", action="append", default=[], help="shown with the model"
    )
    train.add_argument(
        "--leave-out", metavar="CASE", action="append", default=[], help="keep a case unseen"
    )

    evaluate_help = "score a model, or else a recipe by leaving out each case in turn"
    evaluate = add_command(
        "evaluate",
        evaluate_help,
        training_parser,
        fps_parser,
        procedure_parser,
        model_parser,
        json_parser,
    )
    evaluate.add_argument("--stills", action="store_true", help="test the cases that have stills")
    evaluate.add_argument(
        "--folds", metavar="N", type=_parse_count, help="leave out N groups in turn"
    )
    evaluate.add_argument(
        "--test", metavar="CASE", action="append", default=[], help="leave out only these, once"
    )
    evaluate.add_argument("--report", metavar="FILE", type=Path, help="write the charts as HTML")

    models = add_command(
        "models", "list the models, choose one, or move one as a file", json_parser
    )
    actions = models.add_subparsers(dest="action", metavar="ACTION")
    for name, help_text in _MODEL_ACTIONS.items():
        action = actions.add_parser(
            name, help=help_text, description=help_text, parents=[library_parser]
        )
        if name != "import":
            action.add_argument("name", metavar="NAME")
        if name != "use":
            action.add_argument("file", metavar="FILE", type=Path)

    _add_account_arguments(
        add_command("accounts", "list or change who can sign in", json_parser),
        library_parser,
        json_parser,
    )
    backup = add_command("backup", "copy the library to a new folder, even while it is served")
    restore = add_command(
        "restore", "make the library from a backup, if its folder is new or empty"
    )
    for subparser in (backup, restore):
        subparser.add_argument("folder", metavar="FOLDER", type=Path, help="the backup")
    doctor = add_command("doctor", "report on the device, the models and the disk", json_parser)
    doctor.add_argument(
        "--fetch",
        metavar="DIR",
        nargs="?",
        const="",
        help="download every model; into DIR, to carry to a computer without internet",
    )
    return root


def _add_import_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("path", metavar="PATH", type=Path, help="an annotation file, a log, or a folder")
    add("--procedure", metavar="P", required=True, help=_PROCEDURE_HELP)
    add("--label", metavar="TEXT=STEP", action="append", default=[], help="say what a label means")
    add("--time-unit", choices=TIME_UNITS, help="the unit of times whose heading gives none")
    add("--mapping", metavar="NAME", help="start from this saved mapping")
    add("--save-mapping", metavar="NAME", help="save the mapping for the next file")
    add(
        "--sheet", metavar="FILE", type=Path, action="append", default=[], help="a log of the cases"
    )
    _add_metadata_arguments(command)
    add("--fix-overlaps", action="store_true", help="shorten a step that overlaps the next by 2 s")
    add("--hidden-rows", action="store_true", help="read hidden and struck-through rows too")
    add("--excerpt", action="store_true", help="the cases are parts of operations")
    add("--anyway", action="store_true", help="even if their times look implausible")
    add("--replace", action="store_true", help="win over confirmed steps and stored details")
    add("--confirm", action="store_true", help="vouch for exported drafts too")
    origin = command.add_mutually_exclusive_group()
    origin.add_argument("--outside", metavar="NAME", help="keep them apart, as this reference")
    origin.add_argument("--own", action="store_true", help="yours, in a public data set's layout")
    add("--preview", action="store_true", help="show the mapping and the cases, and store nothing")


def _add_metadata_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--pattern", metavar="P", help='paths, as in "{surgeon}/{date}_*"')
    add("--dates", choices=["dmy", "mdy"], help="how to read a date like 01/02/2024")
    fields = ", ".join(FIELDS)
    add(
        "--column",
        metavar="HEADING=FIELD",
        action="append",
        default=[],
        help=f"say what a column holds: {fields}",
    )
    add("--header-row", metavar="N", type=int, help="the row of headings, or 0 if there is none")


def _add_bulk_import_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("paths", metavar="FILE|FOLDER|URL", nargs="+")
    command.add_argument("--surgeon", metavar="NAME", help="who operated")
    command.add_argument("--date", metavar="DATE", help="when, as in 2024-03-01")
    command.add_argument(
        "--sheet", metavar="FILE", type=Path, help="columns file, surgeon and date"
    )
    _add_metadata_arguments(command)
    command.add_argument(
        "--join", action="store_true", help="make one case of an operation's files"
    )
    command.add_argument(
        "--watch", action="store_true", help="go on adding new files until stopped"
    )
    command.add_argument(
        "--settle",
        metavar="S",
        type=_parse_count,
        default=30,
        help="until a file counts as whole (30)",
    )
    command.add_argument("--scheduler", metavar="ADDRESS", help="analyse on this Dask cluster")


def _add_account_arguments(
    accounts: argparse.ArgumentParser, library_parser: _Parser, json_parser: _Parser
) -> None:
    actions = accounts.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser(
        "log", help="who viewed, exported or deleted what", parents=[library_parser, json_parser]
    )
    for name, help_text in _ACCOUNT_ACTIONS.items():
        action = actions.add_parser(
            name, help=help_text, description=help_text, parents=[library_parser]
        )
        action.add_argument("name", metavar="NAME")
        if name in ("add", "role"):
            roles = ["trainee", "educator", "administrator"]
            action.add_argument("--role", choices=roles, required=True)
        if name in ("add", "password"):
            temporary_help = "print a password that must be changed, rather than ask for one"
            action.add_argument("--temporary", action="store_true", help=temporary_help)


def _build_comparison_parser() -> _Parser:
    parser = _Parser(add_help=False)
    parser.add_argument(
        "--against",
        metavar="R",
        help="staff, year, number, all, cholec80, cataract-1k, cataract-101, cataract-101-low, "
        "or the name of a saved reference, a surgeon or a case",
    )
    parser.add_argument("--complex", action="store_true", help="a surgeon's complex cases")
    parser.add_argument("--drafts", action="store_true", help="count a surgeon's drafts too")
    parser.add_argument("--last", metavar="N", type=_parse_count, help="of a surgeon's cases (10)")
    parser.add_argument("--all-cases", action="store_true", help="not only the last")
    parser.add_argument("--from", metavar="DATE", dest="since", help="a surgeon's cases from then")
    parser.add_argument("--to", metavar="DATE", dest="until", help="and up to then, inclusive")
    parser.add_argument("--anonymous", action="store_true", help="as in presentation mode")
    return parser


def _build_training_parser() -> _Parser:
    parser = _Parser(add_help=False)
    parser.add_argument(
        "data",
        metavar="FOLDER",
        type=Path,
        nargs="?",
        help="default: the library's confirmed cases",
    )
    parser.add_argument("--recipe", choices=RECIPES, default=STANDARD.id, help="the kind of model")
    parser.add_argument("--start-from", metavar="M", help='a model to build on, or "nothing"')
    parser.add_argument("--epochs", metavar="N", type=_parse_count, help="passes over the pictures")
    parser.add_argument("--backbone", metavar="NAME", help="another convolutional timm model")
    parser.add_argument(
        "--adapt", action="store_true", help="train the backbone too (slow without a GPU)"
    )
    parser.add_argument(
        "--unlike", metavar="FOLDER", type=Path, help="pictures of other surgery, to refuse"
    )
    return parser


def _parse_count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)
