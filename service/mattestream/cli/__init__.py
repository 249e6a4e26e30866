"""The `mattestream` command. Heavy modules are imported inside the commands, so that `--help` is quick."""

import logging
import signal
import sys
from pathlib import Path
from typing import Any

import click

from .. import __version__
from ..errors import Problem
from ..models.registry import REGISTRY
from ..options import Options, parse_model
from ..settings import Settings
from .flags import create_flags, load_settings
from .jobs import jobs
from .messages import escape_text, format_error

_PATH = click.Path(readable=False, path_type=Path)  # I/O errors are reported when the file is opened


@click.group(
    epilog="\b\nExamples:\n  mattestream run photo.jpg -o cutout.png\n  mattestream serve --port 8000",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="%(version)s", help="Print the version.")
def app() -> None:
    """Replace the background of images, videos and live streams."""


@app.command(
    params=[
        click.Argument(["source"], type=_PATH, metavar="INPUT"),
        # A string, because Path drops the trailing slash that marks a new directory.
        click.Option(["--output", "-o"], metavar="PATH", required=True, help="A file, pipe, directory/ or %04d.png."),
        click.Option(["--overwrite"], is_flag=True, help="Redo every file, and replace any existing one."),
        click.Option(["--mask"], type=_PATH, help="White is the subject. A directory is matched by file name."),
        click.Option(["--background"], type=_PATH, help="An image, or for a video also a video."),
        click.Option(["--overlay"], type=_PATH, help="An image with transparency, composited on top."),
        click.Option(["--frame-rate"], metavar="FPS", help="Of input sequences. Default: the video's, or 30."),
        click.Option(["--server"], metavar="URL", help="Use this server, with MATTESTREAM_API_KEY."),
        *create_flags(Options),
    ],
    epilog="\b\nExamples:\n"
    "  mattestream run photo.jpg -o cutout.png\n"
    "  mattestream run photo.jpg -o out.jpg --mask mask.png --background beach.jpg\n"
    "  mattestream run clip.mov -o out.mp4 --blur 20\n"
    "  mattestream run studio.mp4 -o out.webm --matte chroma\n"
    "  mattestream run photos/ -o done/ --color white --server http://127.0.0.1:8000",
)
def run(output: str, server: str | None, overwrite: bool, frame_rate: str | None, **values: Any) -> None:
    """Replace the background of INPUT: an image, a video, a sequence such as in/%04d.png, or a directory."""
    from .run import run_tasks

    logging.basicConfig(level=logging.ERROR)  # each failure is reported once, as one line
    paths = {field: path for field in ("source", "mask", "background", "overlay") if (path := values.pop(field))}
    sys.exit(0 if run_tasks(paths, output, parse_model(Options, values), server, overwrite, frame_rate) else 1)


@app.command(
    params=[
        click.Argument(["source"]),
        click.Option(["--output", "-o"], metavar="DESTINATION", required=True, help="-, a path, a URL or virtualcam."),
        click.Option(["--mask"], type=_PATH, help="An image for every frame. White is the subject."),
        click.Option(["--background"], type=_PATH, help="An image, or a video to loop."),
        click.Option(["--overlay"], type=_PATH, help="An image with transparency, composited on top."),
        click.Option(["--camera-mode"], metavar="WxH@RATE", help="What to request of a camera. Default: 1280x720@30."),
        click.Option(["--reconnect-timeout"], type=float, metavar="SECONDS", help="For a URL. Default: no limit."),
        *create_flags(Options),
    ],
    epilog="\b\nExamples:\n"
    "  mattestream live camera -o virtualcam --blur 20\n"
    "  mattestream live udp://127.0.0.1:5000 -o recording.mp4 --background beach.jpg\n"
    "  mattestream live camera -o - --color navy | ffplay -fflags nobuffer -",
)
def live(source: str, output: str, **values: Any) -> None:
    """Replace the background of SOURCE in real time: -, a FIFO, a camera or a URL. Ctrl-C ends it."""
    from .live import run_live

    run_live(source, output, {name: value for name, value in values.items() if value is not None})


@app.command(
    params=create_flags(Settings),
    epilog="Each flag is also MATTESTREAM_<NAME> in the environment, which keeps a key out of `ps`.",
)
def serve(**flags: str | None) -> None:
    """Start the server."""
    settings = load_settings(flags)
    from ..server.server import serve

    serve(settings)


@app.command()
@click.option("--device", metavar="VALUE", help=Settings.model_fields["device"].description)
def selftest(device: str | None) -> None:
    """Check the kernels on each device, and print a report."""
    from .selftest import print_report

    sys.exit(0 if print_report(load_settings({"device": device or None}).device) else 1)


@app.command("models")
@click.argument("names", nargs=-1, type=click.Choice(list(REGISTRY)), metavar="[NAME]...")
@click.option("--output-directory", type=_PATH, help="Also write NAME.onnx here, for the setting model_directory.")
@click.option("--list", "is_listing", is_flag=True, help="Show each model's size, licence and state. Download nothing.")
@click.option("--device", type=click.Choice(["ascend"]), help="Also compile them for this host's chip.")
def manage_models(names: tuple[str, ...], output_directory: Path | None, is_listing: bool, device: str | None) -> None:
    """Download models ahead of time. Without NAME, those that the defaults use."""
    from .models import download_models, list_models, select_entries

    if is_listing:
        list_models(load_settings({}), names)
    elif device:
        from .ascend_models import compile_models

        if output_directory:
            download_models(load_settings({}), names, output_directory)
        sys.exit(0 if compile_models(select_entries(load_settings({}), names)) else 1)
    else:
        download_models(load_settings({}), names, output_directory)


app.add_command(jobs)


def dispatch() -> None:
    try:
        sys.exit(app(standalone_mode=False))
    except click.Abort:  # Ctrl-C
        sys.exit(128 + signal.SIGINT)
    except click.ClickException as usage_error:
        if not sys.argv[1:]:
            sys.exit(usage_error.format_message())
        print(f"mattestream: {escape_text(usage_error.format_message())} See --help.", file=sys.stderr)
        sys.exit(usage_error.exit_code)
    except (Problem, OSError) as error:
        sys.exit(f"mattestream: {format_error(error)}")
