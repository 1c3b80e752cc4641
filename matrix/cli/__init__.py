"""The command line. Each command's module imports what is heavy inside its function, to keep --help quick."""

import atexit
import gc
import importlib
import os
import signal
import sys
from typing import Annotated

import typer

from matrix import __version__
from matrix.cli.common import print_json
from matrix.errors import TargetError, UsageError

# Each is a module here, with a function named `command`.
COMMANDS = (
    "run", "demo", "init", "hosts", "report", "diff", "compare", "import", "explain", "lint",
    "locate", "reduce", "bisect", "bundle", "cache", "schema",
)  # fmt: skip
_INTERRUPTED = 130


def _show_version(asked: bool) -> None:
    if asked:
        print(f"trtmatrix {__version__}")
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Build and verify ONNX models on every TensorRT release and device you ship to.",
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for name in COMMANDS:
        app.command(name)(importlib.import_module(f"matrix.cli.{name}_").command)
    return app


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled CI job keeps its finished cells too
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and our matrices are small
    gc.set_threshold(30_000)  # most objects come from imports, and last
    atexit.register(gc.freeze)  # nor is there any use in searching them on the way out
    try:
        build_app()(prog_name="trtmatrix")
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:  # a thread may be deep in a reference or a conversion, which nobody needs now
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
    except (UsageError, TargetError) as error:
        print(f"error: {error}", file=sys.stderr)
        if "--json" in sys.argv:
            print_json({"error": str(error).encode(errors="replace").decode()})
        sys.exit(2 if isinstance(error, UsageError) else 3)
