// The open files: their queue, their rows, and the selected one in the view.

import { $, loadMedia, releaseMedia, saveResult, setText } from "./dom.js";
import { isVideoFile } from "./file-kind.js";
import { FileTask } from "./file-task.js";
import { Problem } from "./problems.js";

const MAX_FILES = 50; // each holds its result
const MAX_RUNNING = 2; // of photos, and of clips
const DEBOUNCE_MS = 250; // dragging a slider costs one upload, not one for each step
const DOWNLOAD_INTERVAL_MS = 200; // browsers drop downloads that start in a burst
const STORAGE_KEY = "mattestream.jobs";

export class FileList {
  #controls;
  #keyForm;
  #view;
  #onSelect;
  #rows = new Map(); // by task
  #selected = null;
  #isActive = true;
  #debounceTimer = null;
  #overflow = null;
  #before = new MediaSlot(() => this.#render());
  #after = new MediaSlot(() => this.#render());

  constructor(controls, keyForm, view, onSelect) {
    this.#controls = controls;
    this.#keyForm = keyForm;
    this.#view = view;
    this.#onSelect = onSelect;
    $("#download-all").addEventListener("click", () => this.#saveAll());
  }

  get #tasks() {
    return [...this.#rows.keys()];
  }

  /** While inactive, work continues, but the view and the controls are the camera's. */
  setActive(isActive) {
    this.#isActive = isActive;
    if (isActive) this.update();
    this.#render();
  }

  addFiles(files) {
    const tasks = files.slice(0, MAX_FILES - this.#rows.size).map((file) => this.#addTask({ name: file.name, file }));
    this.#selectTask(tasks[0] ?? this.#selected, tasks.length < files.length);
  }

  restoreJobs() {
    const jobs = accessStorage((storage) => JSON.parse(storage.getItem(STORAGE_KEY))) ?? [];
    this.#selectTask(jobs.map(({ name, jobId }) => this.#addTask({ name, jobId }))[0] ?? null);
  }

  update() {
    const stale = this.#tasks.filter((task) => task.isStale);
    if (!stale.length && !this.#debounceTimer) return;
    clearTimeout(this.#debounceTimer);
    this.#debounceTimer = setTimeout(() => {
      this.#debounceTimer = null;
      this.#handleChange();
    }, DEBOUNCE_MS);
    for (const task of stale) task.reset();
  }

  retry() {
    this.#selected?.retry();
  }

  retryUnauthorized() {
    for (const task of this.#tasks) if (task.problem?.code === "unauthorized") task.retry();
  }

  #addTask(source) {
    const task = new FileTask(source, this.#controls, this.#keyForm, () => this.#handleChange());
    const row = $("#files template").content.firstElementChild.cloneNode(true);
    setText($(".name", row), task.name);
    $(".select", row).addEventListener("click", () => this.#selectTask(task));
    $(".remove", row).setAttribute("aria-label", `Remove ${task.name}`);
    $(".remove", row).addEventListener("click", () => this.#removeTask(task));
    $("#files ul").append(row);
    this.#rows.set(task, row);
    return task;
  }

  #removeTask(task) {
    this.#rows.get(task).remove();
    this.#rows.delete(task);
    this.#overflow = null;
    if (task === this.#selected) this.#selected = this.#tasks.at(-1) ?? null;
    task.cancel();
  }

  #selectTask(task, hasOverflowed = false) {
    this.#selected = task;
    this.#overflow = hasOverflowed ? new Problem({ code: "too_many_files" }) : null;
    this.#onSelect();
    this.#handleChange();
  }

  #handleChange() {
    const jobs = this.#tasks.filter((task) => task.jobId).map(({ name, jobId }) => ({ name, jobId }));
    accessStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify(jobs)));
    this.#render();
    if (!this.#debounceTimer) this.#findNextTask()?.start(); // which calls this again
  }

  /** The selected file goes first. An animation counts as a photo. */
  #findNextTask() {
    const isClip = (task) => !task.file || isVideoFile(task.file);
    const running = this.#tasks.filter((task) => task.state === "running");
    const canStart = (task) => running.filter((other) => isClip(other) === isClip(task)).length < MAX_RUNNING;
    return [this.#selected, ...this.#tasks].find((task) => task?.state === "waiting" && canStart(task));
  }

  #render() {
    const task = this.#isActive ? this.#selected : null;
    $("#files").hidden = !this.#rows.size;
    $("#download-all").hidden = this.#rows.size < 2;
    $("#download-all").disabled = !this.#tasks.some((each) => each.result);
    for (const [each, row] of this.#rows) {
      setText($("small", row), each.status);
      $(".select", row).setAttribute("aria-current", each === task);
      row.dataset.state = each.state;
    }
    this.#before.setBlob(task?.original, task?.kind === "video");
    this.#after.setBlob(task?.result, task?.result?.type.startsWith("video/"));
    if (this.#isActive) this.#view.render(task ? this.#describeTask(task) : {});
  }

  #describeTask(task) {
    const isBusy = task.state === "waiting" || task.state === "running";
    const [before, after] = [this.#before.media, this.#after.media];
    const note = task.file ? "" : ". To change it, open the file again.";
    const { options } = this.#controls.getSettings(task.kind);
    const hasStopped = task.state === "cancelled" || task.problem?.isRetryable;
    return {
      before,
      after,
      // After reframing, the two no longer line up.
      split: options.crop || options.canvas_size || options.scale ? 0 : 50,
      placeholder: this.#after.hasFailed ? "This browser cannot show the result. Download it instead." : task.status,
      status: `${task.name}: ${task.status}${task.result ? note : ""}`,
      progress: isBusy ? task.progress : undefined,
      problem: this.#overflow ?? task.problem,
      canRetry: task.file ? hasStopped : task.problem?.code === "unauthorized",
      onCancel: isBusy ? () => task.cancel() : undefined,
      onDownload: task.result ? () => saveResult(task.result, task.name) : undefined,
    };
  }

  async #saveAll() {
    for (const task of this.#tasks) {
      if (!task.result) continue;
      saveResult(task.result, task.name);
      await new Promise((resolve) => setTimeout(resolve, DOWNLOAD_INTERVAL_MS));
    }
  }
}

/** Holds the media element of one blob, so that only the selected file is decoded. */
class MediaSlot {
  media = null;
  hasFailed = false;
  #blob = null;
  #onLoad;

  constructor(onLoad) {
    this.#onLoad = onLoad;
  }

  async setBlob(blob = null, isVideo = false) {
    if (blob === this.#blob) return;
    releaseMedia(this.media);
    Object.assign(this, { media: null, hasFailed: false });
    this.#blob = blob;
    if (!blob) return;
    const media = await loadMedia(blob, isVideo);
    if (blob !== this.#blob || this.media) return releaseMedia(media);
    Object.assign(this, { media, hasFailed: !media });
    this.#onLoad();
  }
}

/** A browser's privacy settings may deny storage. Jobs are then not restored. */
function accessStorage(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null;
  }
}
