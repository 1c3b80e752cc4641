"""trtmatrix demo"""

from matrix.cli.common import Json
from matrix.cli.run_ import Out, run_and_print


def command(out: Out = None, json: Json = False) -> None:
    """Run a real version matrix, with or without a GPU."""
    import shutil

    import typer

    from matrix.errors import UsageError
    from matrix.model.examples import write_examples
    from matrix.resources import DEMO_INVENTORY
    from matrix.results.store import check_free, new_folder
    from matrix.spec.request import Request, resolve

    folder = out or new_folder()
    check_free(folder)
    try:
        models = write_examples(folder / "models")
        hosts = shutil.copyfile(DEMO_INVENTORY, folder / "hosts.toml")
    except OSError as error:
        raise UsageError(f"Cannot write the demo to {folder}: {error.strerror}. Choose another --out.") from None
    run = run_and_print(resolve(Request(models, hosts=hosts)), folder, json).run
    # Red cells are what the demo is there to show; only a missing answer means that it did not work.
    raise typer.Exit(3 if any(cell.status == "error" for cell in run.cells) else 0)
