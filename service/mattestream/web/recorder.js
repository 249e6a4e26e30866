// Records a track, and saves the file when the recording stops.

import { saveResult } from "./dom.js";
import { Problem } from "./problems.js";

const BITS_PER_SECOND = 4_000_000;
const MAX_SECONDS = 30 * 60; // the browser holds the recording, about 900 MB at this length
// WebM first: it keeps alpha, and allows the size to change.
const MEDIA_TYPES = ["video/webm", "video/mp4"];

export class Recorder {
  seconds = 0;
  #recording = null;
  #onChange;
  #onError;

  constructor(onChange, onError) {
    this.#onChange = onChange;
    this.#onError = onError;
  }

  get isRecording() {
    return Boolean(this.#recording);
  }

  async start(track, usesMicrophone) {
    const { signal } = (this.#recording = new AbortController());
    this.seconds = 0;
    this.#onChange();
    const microphone = usesMicrophone && (await navigator.mediaDevices.getUserMedia({ audio: true }).catch(() => null));
    const audioTracks = microphone ? microphone.getTracks() : [];
    const releaseMicrophone = () => audioTracks.forEach((each) => each.stop());
    if (signal.aborted) return releaseMicrophone();
    if (microphone === null) return this.#fail("microphone_failed");
    try {
      this.#record(new MediaStream([track, ...audioTracks]), signal);
    } catch {
      this.#fail("recording_failed");
    }
    if (signal.aborted) releaseMicrophone();
    else signal.addEventListener("abort", releaseMicrophone);
  }

  stop() {
    this.#recording?.abort();
    this.#recording = null;
    this.#onChange();
  }

  #record(stream, signal) {
    const mimeType = MEDIA_TYPES.find((type) => MediaRecorder.isTypeSupported(type));
    const recorder = new MediaRecorder(stream, { mimeType, videoBitsPerSecond: BITS_PER_SECOND });
    recorder.addEventListener("dataavailable", ({ data }) => data.size && saveResult(data, "camera"));
    recorder.addEventListener("error", () => this.#fail("recording_failed"));
    recorder.start();
    const startTime = performance.now();
    const timer = setInterval(() => {
      this.seconds = (performance.now() - startTime) / 1000;
      if (this.seconds >= MAX_SECONDS) this.stop();
      else this.#onChange();
    }, 1000);
    signal.addEventListener("abort", () => {
      clearInterval(timer);
      recorder.stop();
    });
  }

  #fail(code) {
    this.stop();
    this.#onError(new Problem({ code }));
  }
}
