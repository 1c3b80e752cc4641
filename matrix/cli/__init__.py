"""The command line. Each command's module imports what is heavy inside its function, to keep --help quick."""

import importlib.util
import sys

import typer

from matrix.errors import TargetError, UsageError

# Each is a module here, with a function named `command`.
COMMANDS = (
    "run", "demo", "init", "hosts", "report", "diff", "compare", "import", "explain", "lint",
    "locate", "reduce", "bisect", "bundle", "cache", "schema",
)  # fmt: skip


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Build and verify ONNX models on every TensorRT release and device you ship to.",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for name in COMMANDS:
        if importlib.util.find_spec(f"matrix.cli.{name}_"):
            app.command(name)(importlib.import_module(f"matrix.cli.{name}_").command)
    return app


def main() -> None:
    try:
        build_app()(prog_name="trtmatrix")
    except (UsageError, TargetError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 3)
