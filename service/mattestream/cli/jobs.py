"""`mattestream jobs`: the job routes of a server, one command for each step."""

import json
from pathlib import Path
from typing import Any

import click

from ..options import Options, parse_model
from .flags import create_flags

_PATH = click.Path(readable=False, path_type=Path)
_server_option = click.option(
    "--server", metavar="URL", default="http://127.0.0.1:8000", show_default=True, help="Uses MATTESTREAM_API_KEY."
)


@click.group(
    epilog="\b\nExample:\n  id=$(mattestream jobs submit talk.mp4 --blur 20)\n  mattestream jobs wait $id -o out.mp4"
)
def jobs() -> None:
    """Leave a long video on a server, and download the result later."""


@jobs.command("submit", params=create_flags(Options))
@click.argument("video", type=_PATH)
@click.option("--mask", type=_PATH, help="An image or a video in which the subject is white.")
@click.option("--background", type=_PATH, help="An image, or a video that loops.")
@click.option("--overlay", type=_PATH, help="An image with transparency, composited on top.")
@click.option("--idempotency-key", metavar="KEY", help="Repeating the command with this key gives the same job.")
@_server_option
def submit_job(server: str, idempotency_key: str | None, **values: Any) -> None:
    """Upload VIDEO, and print the job's id."""
    from ..client.inputs import to_wire
    from .remote import create_client

    files = {field: values.pop(field) for field in ("video", "mask", "background", "overlay")}
    with create_client(server) as client:
        print(client.submit_job(**files, idempotency_key=idempotency_key, **to_wire(parse_model(Options, values))).id)


@jobs.command("status")
@click.argument("job_id", metavar="ID")
@_server_option
def print_status(job_id: str, server: str) -> None:
    """Print the job as JSON."""
    from .remote import create_client

    with create_client(server) as client:
        job = client.get_job(job_id)
    print(json.dumps(vars(job), default=vars))


@jobs.command("wait")
@click.argument("job_id", metavar="ID")
@click.option("--output", "-o", type=_PATH, help="Download the result to this file.")
@_server_option
def wait_for_job(job_id: str, output: Path | None, server: str) -> None:
    """Show progress until the job has succeeded. Ctrl-C leaves it running."""
    from .progress import ProgressDisplay
    from .remote import create_client

    with create_client(server) as client:
        with ProgressDisplay(1) as display, display.track_video("job", counts_frames=False) as on_progress:
            client.wait_for_job(job_id, on_progress=lambda job: on_progress(job.progress, 1))
        if output:
            client.download_job(job_id, output)


@jobs.command("delete")
@click.argument("job_id", metavar="ID")
@_server_option
def delete_job(job_id: str, server: str) -> None:
    """Cancel the job, and delete its files."""
    from .remote import create_client

    with create_client(server) as client:
        client.delete_job(job_id)
