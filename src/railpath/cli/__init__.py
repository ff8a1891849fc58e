"""The `railpath` command. Each subcommand imports what it needs only when it runs, to keep `--help` quick."""

import gc
import os
import sys
from typing import Annotated

import typer

from railpath.cli import calibrate, convert, detect, evaluate, follow, render, review, train
from railpath.cli.inspect import inspect_command
from railpath.cli.map import map_command
from railpath.cli.options import fill_optional_values
from railpath.cli.terminal import install_signal_handlers, print_error
from railpath.errors import RailpathError, UsageError
from railpath.io.memory import OUT_OF_MEMORY_MESSAGE, is_out_of_memory

app = typer.Typer(
    help="Find railway tracks, switches and routes in pictures from a cab or a drone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(detect.detect)
app.command()(calibrate.calibrate)
app.command()(follow.follow)
app.command("map")(map_command)
app.command("inspect")(inspect_command)
app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(review.review)
app.command()(convert.convert)
app.command()(render.render)


def print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"railpath {version('railpath')}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    install_signal_handlers()
    # NumPy's and SciPy's thread pools would spin as they load, and no matrix here is large enough for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # OpenCV would warn of every tag of a GeoTIFF that it does not know.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    # OpenVINO would load its model converter, which takes as long as the rest of it.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    try:
        app(fill_optional_values(sys.argv[1:]), prog_name="railpath")
    except RailpathError as error:
        print_error(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        print_error(f"{error.filename or 'cannot write'}: {error.strerror or error}")
        # Python would flush a broken standard output once more as it exits, and report that too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        print_error(OUT_OF_MEMORY_MESSAGE)
        sys.exit(1)
    finally:
        if "torch" in sys.modules:
            # Frozen objects are never collected, and PyTorch's nanobind extensions would report them as leaks.
            gc.unfreeze()
        else:
            # Python would spend a tenth of a second on garbage as it exits.
            gc.freeze()
