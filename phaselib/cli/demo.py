from argparse import Namespace

from phaselib import demo
from phaselib.cli import serve
from phaselib.cli.output import show_progress_bar


def run(arguments: Namespace) -> int:
    serve.build_server_config(arguments, has_accounts=False)
    with show_progress_bar() as progress:
        arguments.library = demo.prepare(progress, arguments.fresh)
    return serve.run(arguments)
