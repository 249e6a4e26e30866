"""Jobs as DBOS workflows. DBOS provides the queue, the checkpoints and the status; every method here blocks."""

import logging
import threading
import time
from contextlib import closing, nullcontext
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID, WorkflowStatus
from dbos import error as dbos_errors

from ...engine import Engine
from ...errors import CapacityError, InvalidInputError, Problem
from ...media.video.segments import Segment
from ..problems import to_document
from .execution import Execution, Outcome, ServerStopping
from .models import Job, JobStatus
from .store import (
    FORMAT_VERSION,
    JobDirectory,
    JobProgress,
    JobRequest,
    JobStore,
    commit_durably,
    create_not_found_error,
    get_cluster_id,
)

MAX_STORED_JOBS = 10_000
RECOVERY_INTERVAL = 2  # seconds
_MAX_EXPIRY_INTERVAL = 60
_LOST_WORKFLOW_SECONDS = 30
_SHARED_QUEUE = "jobs"
_UNFINISHED = ["ENQUEUED", "PENDING"]

log = logging.getLogger(__name__)


class Workflows:
    """DBOS is a singleton, so a process has one of these. Without `is_runner` it runs no jobs itself."""

    def __init__(self, engine: Engine, store: JobStore, is_runner: bool) -> None:
        self._is_runner = is_runner
        self._engine, self._settings, self._store = engine, engine.settings, store
        self._is_stopping = threading.Event()
        self._running_keys: list[str] = []
        # Servers that share only the default directory may differ in models and limits, so each has its own queue.
        own_queue_name = f"{_SHARED_QUEUE}-{get_cluster_id(store.server_id)}"
        self._queue_name = _SHARED_QUEUE if self._settings.database_url else own_queue_name

        # `Execution` limits the crashes in one step. DBOS's limit would also count orderly restarts.
        @DBOS.workflow(name="job", max_recovery_attempts=None)
        def run_job(key: str) -> Outcome:
            return self._run_job(key)

        self._workflow = run_job
        try:
            # Concurrent migrations of one SQLite file would fail.
            with nullcontext() if self._settings.database_url else store.lock("migration"):
                self._launch()
        except BaseException:
            DBOS.destroy(destroy_registry=True)
            raise
        self._maintenance = threading.Thread(target=self._run_maintenance, name="job-maintenance", daemon=True)
        self._maintenance.start()

    def check_capacity(self) -> None:
        if (count := len(_list_workflows(status=_UNFINISHED))) >= self._settings.max_jobs:
            raise CapacityError(
                f"{count} jobs are queued or running, and max_jobs={self._settings.max_jobs}. Retry later."
            )
        if len(self._store.list_jobs()) >= MAX_STORED_JOBS:
            raise CapacityError(f"The limit of {MAX_STORED_JOBS} stored jobs is reached. Delete finished jobs.")

    def submit_job(self, job_id: str, request: JobRequest, upload: JobDirectory | None) -> Job:
        """`upload` is None for a retry."""
        directory = self._store.locate_job(job_id)
        with self._store.lock("state"):
            if existing := directory.read_request():
                if existing.fingerprint != request.fingerprint:
                    raise InvalidInputError(
                        "Idempotency-Key: it belongs to a job with other files or options. Use a new key.",
                        code="idempotency_key_reused",
                    )
            elif not upload:
                raise CapacityError("Idempotency-Key: its job was deleted during this upload. Retry.")
            else:
                self.check_capacity()
                self._delete_job(directory)  # the remains of an interrupted deletion
                with self._store.lock("quota"):
                    commit_durably(upload.path, directory.path)
            try:
                if not DBOS.get_workflow_status(directory.key):
                    with SetWorkflowID(directory.key):
                        DBOS.enqueue_workflow(self._queue_name, self._workflow, directory.key)
            except Exception:
                if not existing:
                    directory.delete()
                raise
        self.wake_queue()
        return self.get_job(job_id)

    def wake_queue(self) -> None:
        if self._is_runner:
            DBOS.wake_queue(self._queue_name)

    def get_job(self, job_id: str) -> Job:
        directory = self._store.locate_job(job_id)
        progress = directory.read_progress()  # first, because a job deletes it just before it finishes
        workflow = self._find_workflow(directory)
        status, error = _get_status(workflow), None
        if status == "failed":
            fields = (workflow.output or {}).get("error")
            error = to_document(**fields or _INTERNAL_ERROR)
        if status == "succeeded" or (status in ("queued", "running") and directory.result.exists()):
            progress = JobProgress(progress=1, eta_seconds=0)
        eta_seconds = progress.eta_seconds if status in ("running", "succeeded") else None
        name = (workflow.output or {}).get("format")
        return Job(
            id=job_id, status=status, progress=progress.progress, eta_seconds=eta_seconds, error=error, format=name
        )

    def delete_job(self, job_id: str) -> None:
        """An unfinished job keeps its record, with the status `cancelled`, until it expires."""
        directory = self._store.locate_job(job_id)
        with self._store.lock("state"):
            status = _get_status(self._find_workflow(directory))
            if status in ("succeeded", "failed"):
                self._delete_job(directory)
            else:
                DBOS.cancel_workflow(directory.key)
                directory.delete_files()
                if _get_status(self._find_workflow(directory)) != "cancelled":  # it has just finished
                    self._delete_job(directory)

    def remove_if_expired(self, job_id: str) -> None:
        self._expire_job(self._store.locate_job(job_id))

    def close(self) -> None:
        """Interrupts the running jobs. They stay pending, and resume on the next server."""
        self._is_stopping.set()
        self._maintenance.join()
        while self._running_keys:
            time.sleep(0.02)
        DBOS.destroy()

    def _launch(self) -> None:
        if self._settings.database_url:
            url = self._settings.database_url.get_secret_value()
        else:
            (path := self._store.root / "jobs.sqlite").touch(0o600)
            url = f"sqlite:///{path}"
        # With a handler present, DBOS adds none, and its records reach the server's JSON handler.
        logging.getLogger("dbos").handlers = [logging.NullHandler()]
        logging.getLogger("dbos").addFilter(_is_unexpected)
        DBOS(
            config={
                "name": "mattestream",
                "system_database_url": url,
                "sys_db_pool_size": 8 if self._is_runner else 3,  # a large server would exhaust Postgres
                "application_version": str(FORMAT_VERSION),  # the default, a hash of the code, would strand old jobs
                "executor_id": self._store.server_id,
                "serializer": DBOSPortableJSONSerializer(),  # the default is pickle
                "enable_otlp": False,
                "log_level": "WARNING",
            }
        )
        DBOS.listen_queues([self._queue_name] if self._is_runner else [])
        DBOS.launch()
        DBOS.register_queue(self._queue_name, worker_concurrency=self._settings.max_running_jobs)

    def _run_job(self, key: str) -> Outcome:
        """The workflow. After a restart, DBOS returns the checkpoint of each finished step instead of running it."""
        self._running_keys.append(key)
        directory, segments = self._store.get_directory(key), list[Segment]()
        try:
            if self._is_stopping.is_set():  # dequeued into the slot of an interrupted job
                raise ServerStopping
            with closing(Execution(self._engine, self._store, key, self._is_stopping)) as execution:
                while "segment" in (outcome := DBOS.run_step({"name": "encode"}, execution.encode_segment, segments)):
                    segments.append(Segment(**outcome["segment"]))
                    if segments[-1].next_start is None:
                        outcome = DBOS.run_step({"name": "join"}, execution.join_segments, segments)
                        break
            DBOS.run_step({"name": "clean_up"}, lambda: directory.delete_files(keep_result="format" in outcome))
            log.info("job", extra={"fields": {"key": key[:12], "code": outcome.get("error", {}).get("code")}})
            return outcome
        finally:
            self._running_keys.remove(key)

    def _find_workflow(self, directory: JobDirectory) -> WorkflowStatus:
        request = directory.read_request()
        workflow = request and DBOS.get_workflow_status(directory.key)
        if not request or not workflow or _is_expired(directory, request, workflow):
            raise create_not_found_error()
        return workflow

    def _delete_job(self, directory: JobDirectory) -> None:
        directory.delete_files()
        DBOS.delete_workflow(directory.key)
        directory.delete()

    def _run_maintenance(self) -> None:
        next_expiry_time = 0.0
        while self._is_runner and not self._is_stopping.is_set():
            try:
                self._recover_jobs()
                if time.monotonic() >= next_expiry_time:
                    next_expiry_time = time.monotonic() + min(self._settings.job_ttl, _MAX_EXPIRY_INTERVAL)
                    for directory in self._store.list_jobs():
                        self._expire_job(directory)
            except Exception:
                log.exception("Job maintenance failed, and will be retried.")
            self._is_stopping.wait(RECOVERY_INTERVAL)

    def _recover_jobs(self) -> None:
        """Without its hosted service, DBOS recovers only the workflows of an executor that restarts under its id."""
        with self._store.lock("state"):
            for workflow in _list_workflows(status=_UNFINISHED):
                if self._is_orphaned(workflow):
                    log.info("Resuming job %s.", workflow.workflow_id[:12])
                    DBOS.resume_workflow(workflow.workflow_id, queue_name=self._queue_name)
            for server_id in self._store.list_server_ids():
                if not self._store.is_server_alive(server_id):
                    if not self._store.is_cluster_alive(cluster_id := get_cluster_id(server_id)):
                        DBOS.delete_queue(f"{_SHARED_QUEUE}-{cluster_id}")
                    self._store.delete_server(server_id)

    def _is_orphaned(self, workflow: WorkflowStatus) -> bool:
        if workflow.status == "ENQUEUED":
            cluster_id = (workflow.queue_name or "").partition("-")[2]
            return bool(cluster_id) and not self._store.is_cluster_alive(cluster_id)
        if workflow.executor_id != self._store.server_id:
            return not self._store.is_server_alive(workflow.executor_id or "")
        # It ended here without a status, because the database could not be written.
        is_settled = time.time() - (workflow.dequeued_at or 0) / 1000 > _LOST_WORKFLOW_SECONDS
        return is_settled and workflow.workflow_id not in self._running_keys

    def _expire_job(self, directory: JobDirectory) -> None:
        with self._store.lock("state"):
            request, workflow = directory.read_request(), DBOS.get_workflow_status(directory.key)
            if not request or _is_expired(directory, request, workflow):
                self._delete_job(directory)
            elif workflow and _get_status(workflow) in ("failed", "cancelled"):
                directory.delete_files()  # its server may have died before it could


_INTERNAL_ERROR: dict[str, Any] = {
    "status": Problem.status,
    "code": Problem.code,
    "detail": "The job's state could not be saved; the server log has the cause. Submit it again.",
}


def _is_unexpected(record: logging.LogRecord) -> bool:
    """DBOS logs a cancelled or interrupted workflow as an error."""
    expected = (dbos_errors.DBOSAwaitedWorkflowCancelledError, ServerStopping)
    return not (record.exc_info and isinstance(record.exc_info[1], expected))


def _list_workflows(status: list[str]) -> list[WorkflowStatus]:
    return DBOS.list_workflows(status=status, load_input=False, load_output=False)


def _get_status(workflow: WorkflowStatus) -> JobStatus:
    if workflow.status in _UNFINISHED:
        return "queued" if workflow.status == "ENQUEUED" else "running"
    return (
        "cancelled"
        if workflow.status == "CANCELLED"
        else "succeeded"
        if "format" in (workflow.output or {})
        else "failed"
    )


def _is_expired(directory: JobDirectory, request: JobRequest, workflow: WorkflowStatus | None) -> bool:
    """A directory has no workflow if its server died before the 202, or if the database has been replaced."""
    if workflow and workflow.status in _UNFINISHED:
        return False
    end_time = (
        (workflow.completed_at or workflow.updated_at or 0) / 1000 if workflow else directory.path.stat().st_mtime
    )
    return time.time() > end_time + request.ttl
