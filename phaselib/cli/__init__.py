"""The `phaselib` command. A subcommand's module is imported only when it runs."""

import io
import keyword
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from phaselib.cli.arguments import build_parser
from phaselib.errors import get_user_message
from phaselib.formats.options import AmbiguityError, describe_error
from phaselib.system import subprocesses

EXIT_BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot encode every file name
        sys.stdout.reconfigure(errors="backslashreplace")
    subprocesses.configure_interpreter()
    arguments = build_parser().parse_args(argv)
    from phaselib.system.paths import resolve_library_directory  # `--help` does not need it

    arguments.library = resolve_library_directory(getattr(arguments, "library", None))
    try:
        module_name = arguments.command + "_" * keyword.iskeyword(arguments.command)
        status = int(import_module(f"{__name__}.{module_name}").run(arguments))
        print(end="", flush=True)  # flush now, so that a full disk is reported
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        subprocesses.discard_output(sys.stdout.fileno())
        return 141
    except Exception as error:
        print_error(error, arguments)
        return EXIT_BAD_INPUT


def print_error(error: Exception, arguments: Namespace | None = None) -> str:
    """Print the user-facing message of `error` on one line, and return it.

    An unexpected `error`, which has no such message, is re-raised. If `arguments` is given, the
    message also names the command's flags that resolve an ambiguity.
    """
    if not (message := get_user_message(error)):
        raise error
    if arguments and isinstance(error, AmbiguityError):
        from phaselib.cli.table_options import describe_flag  # slow to import

        message = describe_error(error, partial(describe_flag, arguments))
    print(" ".join(message.splitlines()), file=sys.stderr)
    return message
