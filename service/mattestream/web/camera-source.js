// The camera, through a `BackgroundProcessor`.

import { isSameSettings } from "./controls.js";
import { createTrackVideo, formatDuration, getMediaSize, saveResult } from "./dom.js";
import { BackgroundProcessor } from "./mattestream.js";
import { Problem } from "./problems.js";
import { Recorder } from "./recorder.js";

const MAX_SIDE = 1280;
const CONSTRAINTS = { facingMode: "user", width: MAX_SIDE, height: 720, frameRate: 30 };
const ERROR_CODES = {
  NotAllowedError: "camera_denied",
  SecurityError: "camera_denied",
  NotFoundError: "camera_missing",
};
const CODEC_LABELS = { h264: "H.264", vp9: "VP9", jpeg: "JPEG" };
const STATE_LABELS = { connecting: "Connecting…", reconnecting: "Reconnecting…", failed: "Paused" };
const STALL_LABELS = { track_stalled: "Waiting for the camera…", server_stalled: "Waiting for the server…" };

export class CameraSource {
  #controls;
  #keyForm;
  #view;
  #onError;
  #track;
  #processor;
  #settings;
  #before;
  #after;
  #problem = null;
  #recorder = new Recorder(
    () => this.#render(),
    (problem) => {
      this.#problem = problem;
      this.#render();
    },
  );
  #hasResult = false;
  #isStopped = false;

  constructor(controls, keyForm, view, onError) {
    this.#controls = controls;
    this.#keyForm = keyForm;
    this.#view = view;
    this.#onError = onError;
  }

  async start() {
    this.#view.render({ status: STALL_LABELS.track_stalled, placeholder: "Allow the camera if the browser asks." });
    if (!isSecureContext) return this.#onError(new Problem({ code: "insecure_context" }));
    try {
      [this.#track] = (await navigator.mediaDevices.getUserMedia({ video: CONSTRAINTS })).getVideoTracks();
    } catch (error) {
      if (!this.#isStopped) this.#onError(new Problem({ code: ERROR_CODES[error.name] ?? "camera_failed" }));
      return;
    }
    if (this.#isStopped) return this.#track.stop(); // while the browser was asking for permission
    this.#settings = this.#getSettings();
    const settings = { ...this.#settings, apiKey: this.#keyForm.key, maxSide: MAX_SIDE };
    this.#processor = new BackgroundProcessor(this.#track, settings);
    [this.#before, this.#after] = [this.#track, this.#processor.track].map(createTrackVideo);
    this.#processor.addEventListener("change", () => this.#handleChange());
    this.#processor.addEventListener("frame", ({ detail }) => this.#view.meter.addFrame(detail.latency));
    this.#render();
  }

  update() {
    if (this.#processor && !isSameSettings(this.#settings, this.#getSettings())) this.retry();
  }

  retry() {
    if (!this.#processor) return;
    this.#settings = this.#getSettings();
    this.#processor.update({ ...this.#settings, apiKey: this.#keyForm.key });
  }

  toggleRecording() {
    if (this.#recorder.isRecording) return this.#recorder.stop();
    if (this.#processor.state === "live") this.#problem = null;
    this.#recorder.start(this.#processor.track, this.#controls.usesMicrophone);
  }

  stop() {
    this.#isStopped = true;
    this.#recorder.stop();
    this.#processor?.stop();
    this.#track?.stop();
    this.#view.meter.reset();
  }

  #getSettings() {
    const { width = MAX_SIDE, height = 0 } = this.#track.getSettings();
    return this.#controls.getSettings("stream", [Math.min(Math.max(width, height), MAX_SIDE)]);
  }

  #handleChange() {
    if (this.#isStopped) return;
    const { state, error, warning } = this.#processor;
    if (state === "stopped") return this.#onError(new Problem({ code: "track_ended" }));
    const cause = (state === "stalled" ? null : error) ?? warning;
    this.#problem = cause && new Problem(cause);
    this.#hasResult = state === "live" || (this.#hasResult && state === "stalled");
    if (state !== "live") this.#view.meter.reset();
    this.#render();
  }

  #render() {
    if (this.#isStopped) return;
    const { state, error, codec } = this.#processor;
    const { isRecording, seconds } = this.#recorder;
    const status =
      state === "live" ? `Live, ${CODEC_LABELS[codec]}` : (STATE_LABELS[state] ?? STALL_LABELS[error.code]);
    // Without a result the original is hidden too: the page may be on a shared screen.
    const result = { before: this.#before, after: this.#after, onDownload: () => this.#saveSnapshot() };
    this.#view.render({
      ...(this.#hasResult && result),
      status,
      placeholder: status,
      problem: this.#problem,
      canRetry: state === "failed" && error.about !== "frame",
      split: 0,
      isMirrored: this.#track.getSettings().facingMode !== "environment",
      recordLabel: isRecording ? `Stop ${formatDuration(seconds)}` : this.#hasResult ? "Record" : undefined,
    });
  }

  async #saveSnapshot() {
    const [width, height] = getMediaSize(this.#after);
    if (!width) return;
    const canvas = new OffscreenCanvas(width, height);
    canvas.getContext("2d").drawImage(this.#after, 0, 0);
    saveResult(await canvas.convertToBlob(), "camera");
  }
}
