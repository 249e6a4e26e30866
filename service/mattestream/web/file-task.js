// One photo or clip, and its result for the current settings. A clip runs as a job on the server.

import { checkReadable, compositeImage, deleteJob, getJob, getJobResult, submitJob } from "./api.js";
import { isSameSettings } from "./controls.js";
import { formatDuration, getMediaSize, loadMedia, releaseMedia } from "./dom.js";
import { detectKind } from "./file-kind.js";
import { Problem } from "./problems.js";

const POLL_INTERVAL_MS = 500;
// A job survives a restart of the server, so these only delay it.
const TRANSIENT_CODES = new Set(["unreachable", "draining", "warming_up", "unavailable"]);

export class FileTask {
  state = "waiting"; // then running, and done, failed or cancelled
  status = "Waiting…";
  progress = null;
  problem = null;
  kind = null;
  original = null; // a blob that this browser can show
  result = null;
  #controls;
  #keyForm;
  #onChange;
  #size;
  #settings = null; // those of the work that is running or finished
  #run = null;

  /** After a reload there is a `jobId`, but no `file`. */
  constructor({ name, file = null, jobId = null }, controls, keyForm, onChange) {
    Object.assign(this, { name, file, jobId });
    this.#controls = controls;
    this.#keyForm = keyForm;
    this.#onChange = onChange;
  }

  /** Whether the controls have changed in a way that affects this file. */
  get isStale() {
    if (!this.#settings || this.state === "cancelled") return false;
    return !isSameSettings(this.#settings, this.#controls.getSettings(this.kind, this.#size));
  }

  /** Discards the work, and queues the task again. */
  reset() {
    this.#discardWork();
    this.#update({ state: "waiting", status: "Waiting…" });
  }

  /** A job that may still be running is polled again, not replaced. */
  retry() {
    if (this.jobId && (!this.file || this.problem?.code === "unauthorized")) {
      this.#update({ state: "waiting", status: "Waiting…", problem: null });
    } else {
      this.reset();
    }
  }

  cancel() {
    this.#discardWork();
    this.#update({ state: "cancelled", status: "Cancelled" });
  }

  async start() {
    const { signal } = (this.#run = new AbortController());
    const update = (fields) => signal.aborted || this.#update(fields);
    const keyForm = this.#keyForm;
    const context = {
      signal,
      get key() {
        return keyForm.key;
      },
    };
    update({ state: "running", status: "Working…" });
    try {
      update({ result: await this.#computeResult(context, update), state: "done", status: "Done" });
    } catch (error) {
      const problem = error instanceof Problem ? error : new Problem({ detail: error.message });
      update({ state: "failed", status: "Failed", problem });
    }
  }

  async #computeResult(context, update) {
    if (!this.jobId) {
      if (!this.kind) await this.#inspectFile(context, update);
      context.signal.throwIfAborted();
      const { options, background } = (this.#settings = this.#controls.getSettings(this.kind, this.#size));
      if (this.kind === "image") return compositeImage({ image: this.file, background }, options, context);
      const onProgress = (progress) => update({ progress, status: "Uploading…" });
      const { id } = await submitJob({ video: this.file, background }, options, { ...context, onProgress });
      if (context.signal.aborted) return this.#deleteJob(id);
      update({ jobId: id });
    }
    return this.#waitForJob(this.jobId, context, update);
  }

  async #inspectFile(context, update) {
    await checkReadable(this.file);
    const kind = await detectKind(this.file);
    if (kind === "audio") throw new Problem({ code: "audio_only" });
    let original = this.file;
    let media = await loadMedia(original, kind === "video");
    if (!media && kind === "image") {
      original = await convertToJpeg(this.file, context);
      media = await loadMedia(original, false);
    }
    this.#size = media ? getMediaSize(media) : undefined;
    update({ kind, original: media && original });
    releaseMedia(media);
  }

  async #waitForJob(id, context, update) {
    for (;;) {
      context.signal.throwIfAborted();
      let job;
      try {
        job = await getJob(id, context);
        if (job.status === "succeeded") {
          update({ progress: 1, status: "Fetching the result…" });
          return await getJobResult(id, context);
        }
        update({ progress: job.progress, status: describeJob(job) });
      } catch (error) {
        if (!TRANSIENT_CODES.has(error.code)) throw error;
        update({ status: "Waiting for the server…" });
      }
      if (["failed", "cancelled"].includes(job?.status)) throw new Problem(job.error ?? { code: "not_found" });
      await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    }
  }

  #discardWork() {
    this.#run?.abort();
    if (this.jobId) this.#deleteJob(this.jobId);
    this.#settings = null;
    Object.assign(this, { jobId: null, result: null, problem: null, progress: null });
  }

  #deleteJob(id) {
    deleteJob(id, { key: this.#keyForm.key }).catch(() => {}); // otherwise job_ttl deletes it
  }

  #update(fields) {
    Object.assign(this, fields);
    this.#onChange();
  }
}

function describeJob({ status, progress, eta_seconds: seconds }) {
  if (status === "queued") return "Queued…";
  return `${Math.floor(progress * 100)}%${Number.isFinite(seconds) ? `, ${formatDuration(seconds)} left` : ""}`;
}

/** The server reads more formats than a browser, HEIC among them. A white mask leaves the image unchanged. */
async function convertToJpeg(image, context) {
  const canvas = new OffscreenCanvas(1, 1);
  Object.assign(canvas.getContext("2d"), { fillStyle: "white" }).fillRect(0, 0, 1, 1);
  return compositeImage({ image, mask: await canvas.convertToBlob() }, { color: "white", format: "jpeg" }, context);
}
