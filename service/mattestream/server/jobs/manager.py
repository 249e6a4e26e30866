"""The event loop's interface to jobs. It opens the store and the database on first use."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.requests import Request

from ...engine import Engine
from ...errors import DISK_FULL, ConflictError, Problem, UnavailableError
from ..cluster import Cluster
from ..form import Form
from .execution import to_job_problem, validate_inputs
from .models import Job
from .store import JobStore, JobsUnavailableError, create_not_found_error, get_store_root
from .upload import Upload

if TYPE_CHECKING:
    from .workflows import Workflows

DATABASE_TIMEOUT = 60  # seconds; DBOS retries a lost connection indefinitely
CLOSE_TIMEOUT = 10
_OPEN_RETRY_INTERVAL = 5
_EVENT_POLL_INTERVAL = 0.1
_THREAD_COUNT = 4

log = logging.getLogger(__name__)


class JobManager:
    """Any process serves any job. Only the first runs them, which keeps their order and `max_running_jobs`."""

    def __init__(self, engine: Engine, cluster: Cluster) -> None:
        self._engine, self._settings, self._cluster = engine, engine.settings, cluster
        self._is_runner = cluster.counters.process_index == 0
        self._executor = ThreadPoolExecutor(_THREAD_COUNT, "jobs")
        self._open_lock = threading.Lock()
        self._store: JobStore | None = None
        self._workflows: Workflows | None = None

    async def resume_jobs(self) -> None:
        """Start the stored jobs, and then those that the server's other processes accept."""
        counters, handled_count = self._cluster.counters, None
        while self._is_runner:
            if (event_count := counters.get_total("job_events")) != handled_count:
                handled_count = event_count
                await self._wake_queue()
            if counters.process_count == 1:
                return
            await asyncio.sleep(_EVENT_POLL_INTERVAL)

    async def _wake_queue(self) -> None:
        """Opens an existing store, and keeps trying while the database is down."""
        while self._has_store():
            with suppress(Problem):
                await self._call(lambda: self._open()[1].wake_queue())
                return
            await asyncio.sleep(_OPEN_RETRY_INTERVAL)

    async def submit_job(self, request: Request, idempotency_key: str | None) -> Job:
        settings = self._settings
        with self._engine.admission.admit("videos") as reservation:
            store, workflows = await self._call(self._open)
            job_id = store.create_job_id(idempotency_key)
            if idempotency_key:
                await self._call(partial(workflows.remove_if_expired, job_id))
            upload = await self._call(partial(Upload, store, job_id, settings.max_job_bytes))
            try:
                if upload.directory:
                    await self._call(workflows.check_capacity)
                await self._call(partial(upload.reserve, int(request.headers.get("content-length", 0))))
                limits = dict.fromkeys(("video", "mask", "background"), settings.max_job_bytes)
                form = Form({**limits, "overlay": settings.max_still_bytes}, upload.create_file)
                options = await form.read(request, settings.client_timeout, None)
                stored = await asyncio.to_thread(
                    upload.commit, form.files, options, settings.job_segment_seconds, settings.job_ttl
                )
                if upload.directory:
                    await asyncio.to_thread(validate_inputs, self._engine, upload.directory, options, reservation)
                return await self._call(partial(workflows.submit_job, job_id, stored, upload.directory))
            except OSError as error:
                raise to_job_problem(error) from None
            finally:
                self._cluster.counters.add("job_events", 1)
                with suppress(OSError):
                    await asyncio.to_thread(upload.close)

    async def get_job(self, job_id: str) -> Job:
        return await self._call(lambda: self._open_existing()[1].get_job(job_id))

    async def get_result(self, job_id: str) -> tuple[Path, str]:
        """The file and its format."""
        job = await self.get_job(job_id)
        if not job.format:
            raise ConflictError(f"The job's status is {job.status}, so it has no result.", code="job_not_succeeded")
        assert self._store
        return self._store.locate_job(job_id).result, job.format

    async def delete_job(self, job_id: str) -> None:
        await self._call(lambda: self._open_existing()[1].delete_job(job_id))

    def close(self) -> bool:
        """Returns False if a thread is still blocked, as on an unreachable database."""

        def close_workflows() -> None:
            self._executor.shutdown(cancel_futures=True)
            if self._workflows:
                self._workflows.close()

        (thread := threading.Thread(target=close_workflows, daemon=True)).start()
        thread.join(CLOSE_TIMEOUT)
        return not thread.is_alive()

    async def _call[Result](self, function: Callable[[], Result]) -> Result:
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._executor.submit(function)), DATABASE_TIMEOUT)
        except TimeoutError:
            raise UnavailableError(f"The job database did not respond in {DATABASE_TIMEOUT} s. Retry.") from None
        except Exception as error:
            if type(error).__module__ == "sqlalchemy.exc":  # importing it here would slow the server's start
                log.warning("The job database failed: %s", getattr(error, "orig", error))
                raise UnavailableError("The job database is unreachable, or its disk is full. Retry.") from None
            raise to_job_problem(error) from None

    def _has_store(self) -> bool:
        try:
            return bool(self._settings.database_url) or get_store_root(self._settings.data_directory).exists()
        except OSError:
            return False

    def _open_existing(self) -> "tuple[JobStore, Workflows]":
        if not self._workflows and not self._has_store():
            raise create_not_found_error()
        return self._open()

    def _open(self) -> "tuple[JobStore, Workflows]":
        with self._open_lock:
            try:
                self._store = self._store or JobStore(self._settings.data_directory, self._cluster)
            except OSError as error:
                if error.errno in DISK_FULL:
                    raise
                log.warning("Cannot open data_directory=%s: %s", self._settings.data_directory, error)
                raise JobsUnavailableError(
                    f"Jobs need a writable data_directory ({error.strerror}). Set MATTESTREAM_DATA_DIRECTORY, "
                    "or use /v1/videos."
                ) from None
            if not self._workflows:
                from .workflows import Workflows

                try:
                    self._workflows = Workflows(self._engine, self._store, self._is_runner)
                    self._cluster.counters.add("job_events", 1)
                except Exception:  # DBOS has logged it
                    raise UnavailableError("The job database cannot be opened; the server log has the cause.") from None
            return self._store, self._workflows
