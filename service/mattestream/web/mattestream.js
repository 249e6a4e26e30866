// Turns a video track into one with a replaced background, through a mattestream server's `/v1/stream`.
// It has no imports, so it can be loaded from the server or copied into a bundle. mattestream.d.ts documents the API.
// @ts-self-types="./mattestream.d.ts"

const DEFAULT_MAX_SIDE = 1280;
// The server drops frames when it is behind. This limit keeps them from queueing on the way there and back.
const MAX_FRAMES_IN_FLIGHT = 5;
const WATCHDOG_INTERVAL_MS = 250;
const STALL_TIMEOUT_MS = 1250;
// A dead network closes nothing, so the connection is dropped when a response is overdue by this long.
const RESPONSE_TIMEOUT_MS = 15_000;
const MIN_RETRY_DELAY_MS = 500;
const MAX_RETRY_DELAY_MS = 5000;
const MAX_REJECTED_UPGRADES = 3;
// Any other error, such as a wrong key, waits for `update`.
const RETRYABLE_CODES = new Set(["connection_lost", "draining", "full", "unavailable", "too_slow", "internal_error"]);
// Applies while a background image or an option is rejected, so that the result always has a background.
const FALLBACK_COLOR = "#808080";

export class BackgroundProcessor extends EventTarget {
  state = "connecting";
  error = null;
  warning = null;
  track;
  #input;
  #settings;
  #inputCanvas = document.createElement("canvas");
  #outputCanvas = document.createElement("canvas");
  #stopped = new AbortController();
  #codecs = null;
  #connection = null;
  #backgroundData = null; // undefined while it is being read
  #backgroundError = null;
  #retryTimer;
  #retryDelay = MIN_RETRY_DELAY_MS;
  #rejectedUpgradeCount = 0;
  #hasConnected = false;
  #lastInputTime = performance.now();
  #lastOutputTime = 0;

  constructor(track, { server = new URL("..", import.meta.url), ...settings } = {}) {
    super();
    if (track?.kind !== "video") throw new TypeError("track must be a video MediaStreamTrack.");
    this.#input = track;
    this.#settings = { server: new URL(String(server).replace(/\/?$/, "/"), location.href), options: {} };
    this.#outputCanvas.getContext("2d"); // Firefox captures only a canvas that has a context
    [this.track] = this.#outputCanvas.captureStream().getVideoTracks();
    const { signal } = this.#stopped;
    const watchdog = setInterval(() => this.#checkProgress(), WATCHDOG_INTERVAL_MS);
    signal.addEventListener("abort", () => clearInterval(watchdog));
    track.addEventListener("ended", () => this.#checkProgress(), { signal });
    readFrames(track, (...frame) => this.#sendFrame(...frame), signal);
    this.update(settings);
    findSupportedCodecs().then((codecs) => {
      this.#codecs = codecs;
      this.#connect();
    });
  }

  get codec() {
    return this.#codecs?.[0].name ?? null;
  }

  update(changes = {}) {
    if (this.#stopped.signal.aborted) return;
    const previous = this.#settings;
    const { background, apiKey } = (this.#settings = { ...previous, ...changes, server: previous.server });
    if (background !== previous.background) this.#loadBackground(background);
    this.#setState(this.state, this.error, this.#backgroundError);
    // The key and the output codec are fixed by `start`.
    const needsRestart = apiKey !== previous.apiKey || isTransparent(this.#settings) !== isTransparent(previous);
    if (this.#connection && !needsRestart) return this.#sendSettings();
    this.#setState("connecting");
    this.#connect();
  }

  stop() {
    this.#stop(null);
  }

  #stop(error) {
    if (this.#stopped.signal.aborted) return;
    this.#stopped.abort();
    clearTimeout(this.#retryTimer);
    this.#connection?.close();
    this.track.stop();
    this.#setState("stopped", error);
  }

  #setState(state, error = null, warning = this.warning) {
    if (state === this.state && error?.code === this.error?.code && warning === this.warning) return;
    Object.assign(this, { state, error, warning });
    this.dispatchEvent(new Event("change"));
  }

  /** Reads it once, because a socket that cannot read a moved file closes without a reason. */
  async #loadBackground(blob) {
    this.#backgroundData = blob ? undefined : null;
    this.#backgroundError = null;
    if (!blob) return;
    const data = await blob.arrayBuffer().catch(() => null);
    if (blob !== this.#settings.background || this.#stopped.signal.aborted) return;
    this.#backgroundData = data;
    if (!data) this.#rejectBackground({ code: "file_unreadable", detail: "The file cannot be read." });
    this.#sendSettings();
  }

  #rejectBackground(error) {
    this.#backgroundData = null;
    this.#backgroundError = { ...error, about: "background" };
    this.#setState(this.state, this.error, this.#backgroundError);
  }

  #sendSettings() {
    const { options, background } = this.#settings;
    if (this.#backgroundData === undefined) return;
    const fallback = background && !this.#backgroundData ? { color: FALLBACK_COLOR, blur: null } : {};
    this.#connection?.sendSettings({ ...options, ...fallback }, this.#backgroundData);
  }

  #connect() {
    if (!this.#codecs || this.#stopped.signal.aborted) return;
    clearTimeout(this.#retryTimer);
    this.#connection?.close();
    const { server, apiKey } = this.#settings;
    const [codec] = this.#codecs;
    const outputCodec = isTransparent(this.#settings) ? PNG : codec;
    this.#connection = new Connection(server, apiKey, codec, outputCodec, {
      onReady: () => {
        this.#hasConnected = true;
        this.#rejectedUpgradeCount = 0;
        this.#lastOutputTime = performance.now();
        this.#setState("connecting");
        this.#sendSettings();
      },
      onFrame: (...frame) => this.#outputFrame(...frame),
      onError: (error) => {
        if (error.about === "frame") this.#setState("failed", error);
        else if (error.about === "background") this.#rejectBackground(error);
        else this.#setState(this.state, this.error, error);
      },
      onClose: (error) => this.#handleClose(error),
    });
  }

  #sendFrame(image, width, height) {
    this.#lastInputTime = performance.now();
    if (!width || !this.#connection?.canSendFrame) return;
    const scale = Math.min(1, (this.#settings.maxSide ?? DEFAULT_MAX_SIDE) / Math.max(width, height));
    // A canvas makes the frame upright however a phone is held. H.264 needs even sides.
    const size = [width, height].map((side) => 2 * Math.ceil((side * scale) / 2));
    drawImage(this.#inputCanvas, image, ...size, false);
    // The server echoes the timestamp, which gives each result's latency.
    this.#connection.sendFrame(this.#inputCanvas, Math.round(this.#lastInputTime * 1000));
  }

  #outputFrame(image, width, height, timestamp) {
    drawImage(this.#outputCanvas, image, width, height, true);
    this.#lastOutputTime = performance.now();
    this.#retryDelay = MIN_RETRY_DELAY_MS;
    this.#setState("live");
    this.dispatchEvent(new CustomEvent("frame", { detail: { latency: this.#lastOutputTime - timestamp / 1000 } }));
  }

  #checkProgress() {
    // `track.stop()` fires no event.
    if (this.track.readyState === "ended") return this.#stop(null);
    if (this.#input.readyState === "ended") return this.#stop({ code: "track_ended", detail: "The input has ended." });
    const now = performance.now();
    const isRunning = this.#connection?.isReady && this.state !== "failed";
    if (!isRunning || now - this.#lastOutputTime < STALL_TIMEOUT_MS) return;
    const isInputStalled = now - this.#lastInputTime > STALL_TIMEOUT_MS / 2;
    this.#setState("stalled", { code: isInputStalled ? "track_stalled" : "server_stalled", detail: "No new frames." });
  }

  async #handleClose(error) {
    const connection = this.#connection;
    if (!connection.wasOpened) error = (await this.#diagnoseHandshake()) ?? error;
    if (connection !== this.#connection || this.#stopped.signal.aborted) return;
    this.#connection = null;
    if (error.code === "codec_failed" && this.#codecs.length > 1) {
      this.#codecs.shift();
      this.#connect();
    } else if (error.code === "too_large" && this.#backgroundData) {
      this.#rejectBackground(error);
      this.#connect();
    } else if (RETRYABLE_CODES.has(error.code)) {
      // With jitter, so that the clients of a restarted server do not all return at once.
      this.#retryTimer = setTimeout(() => this.#connect(), this.#retryDelay * (0.5 + Math.random() / 2));
      this.#retryDelay = Math.min(2 * this.#retryDelay, MAX_RETRY_DELAY_MS);
      this.#setState("reconnecting", error);
    } else {
      this.#setState("failed", error);
    }
  }

  /** Browsers hide why a WebSocket handshake failed, but HTTP requests pass through the same checks. */
  async #diagnoseHandshake() {
    const url = new URL("readyz", this.#settings.server);
    const request = (init) => fetch(url, { cache: "no-store", signal: AbortSignal.timeout(3000), ...init });
    try {
      const response = await request({ method: "POST" }); // a same-origin GET has no Origin header
      if (response.status === 403) return { code: "origin_not_allowed", ...(await response.json().catch(() => {})) };
      if (this.#hasConnected || !(await request()).ok || ++this.#rejectedUpgradeCount < MAX_REJECTED_UPGRADES) return;
      return { code: "websocket_blocked", detail: "The server responds to HTTP, but a proxy blocks the WebSocket." };
    } catch {
      if (this.#hasConnected || url.origin === location.origin) return;
      const isReachable = await request({ mode: "no-cors" }).then(Boolean, () => false);
      if (isReachable) return { code: "origin_not_allowed", detail: `allowed_origins lacks ${location.origin}.` };
    }
  }
}

function isTransparent({ options, background }) {
  return !background && !options.color && !options.blur && options.result !== "matte";
}

// Frames

/** Calls `onFrame(image, width, height)` for each frame of `track`, until `signal` aborts. */
async function readFrames(track, onFrame, signal) {
  if (globalThis.MediaStreamTrackProcessor) {
    // Unlike a video element's callbacks, this does not depend on the page being rendered.
    const sink = new WritableStream({
      write(frame) {
        onFrame(frame, frame.displayWidth, frame.displayHeight);
        frame.close();
      },
    });
    // An ended track makes this throw. The watchdog reports that.
    return Promise.resolve()
      .then(() => new MediaStreamTrackProcessor({ track, maxBufferSize: 1 }).readable.pipeTo(sink, { signal }))
      .catch(() => {});
  }
  // `play()` instead of `autoplay`, which browsers pause off screen.
  const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
  video.srcObject = new MediaStream([track]);
  video.play().catch(() => {});
  signal.addEventListener("abort", () => (video.srcObject = null));
  while (!signal.aborted) {
    await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
    onFrame(video, video.videoWidth, video.videoHeight);
  }
}

function drawImage(canvas, image, width, height, alpha) {
  // Setting a size, even the same one, reallocates the canvas.
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d", { alpha });
  context.globalCompositeOperation = "copy";
  context.drawImage(image, 0, 0, width, height);
}

// The protocol

const Kind = { FRAME: 1, BACKGROUND: 2 };
const HEADER_BYTES = 24;
const OFFSET = { kind: 0, flags: 1, seq: 4, timestamp: 8, dataLength: 16 };
const KEY_FRAME_FLAG = 1;
const CLOSE_MESSAGE_TOO_BIG = 1009;

function packMessage(kind, seq, { data, timestamp = 0, isKey = false }) {
  const message = new Uint8Array(HEADER_BYTES + data.byteLength);
  const header = new DataView(message.buffer);
  header.setUint8(OFFSET.kind, kind);
  header.setUint8(OFFSET.flags, isKey ? KEY_FRAME_FLAG : 0);
  header.setUint32(OFFSET.seq, seq, true);
  header.setBigInt64(OFFSET.timestamp, BigInt(timestamp), true);
  header.setUint32(OFFSET.dataLength, data.byteLength, true);
  message.set(new Uint8Array(data), HEADER_BYTES);
  return message;
}

function unpackMessage(buffer) {
  const header = new DataView(buffer);
  return {
    data: new Uint8Array(buffer, HEADER_BYTES, header.getUint32(OFFSET.dataLength, true)),
    timestamp: Number(header.getBigInt64(OFFSET.timestamp, true)),
    isKey: Boolean(header.getUint8(OFFSET.flags) & KEY_FRAME_FLAG),
  };
}

/** One WebSocket in live mode. `onError` reports what the stream survives, and `onClose` what ends it. */
class Connection {
  isReady = false;
  wasOpened = false;
  #socket;
  #encoder;
  #decoder;
  #handlers;
  #closed = new AbortController();
  #needsKeyFrame = false;
  #seq = 0;
  #inFlightCount = 0;
  #responseTimer;
  #optionNames = null; // those that have been sent
  #background = null;
  #backgroundSeq;

  constructor(server, apiKey, codec, outputCodec, handlers) {
    this.#handlers = handlers;
    const onCodecError = (error) => this.#handleCodecError(error);
    this.#encoder = codec.createEncoder((packet) => this.#sendPacket(packet), onCodecError);
    this.#decoder = outputCodec.createDecoder((...frame) => this.isReady && handlers.onFrame(...frame), onCodecError);
    this.#socket = new WebSocket(new URL("v1/stream", server).href.replace(/^http/, "ws"));
    this.#socket.binaryType = "arraybuffer";
    const listen = (type, listener) => this.#socket.addEventListener(type, listener, { signal: this.#closed.signal });
    listen("open", () => {
      this.wasOpened = true;
      const codecs = { codec: codec.name, output_codec: outputCodec.name };
      this.#sendText("start", { ...codecs, mode: "live", api_key: apiKey, options: { color: FALLBACK_COLOR } });
    });
    listen("message", ({ data }) => (typeof data === "string" ? this.#receiveText(data) : this.#receiveFrame(data)));
    listen("close", ({ code }) => this.#fail(code === CLOSE_MESSAGE_TOO_BIG ? "too_large" : "connection_lost"));
    this.#resetResponseTimer(true);
  }

  /** While this is false a frame would only add latency, and is skipped. */
  get canSendFrame() {
    const isBusy = this.#socket.bufferedAmount || this.#encoder.isBusy || this.#decoder.isBusy;
    return this.isReady && this.#optionNames && this.#inFlightCount < MAX_FRAMES_IN_FLIGHT && !isBusy;
  }

  sendFrame(canvas, timestamp) {
    this.#callCodec(() => this.#encoder.encode(canvas, timestamp, this.#needsKeyFrame));
    this.#needsKeyFrame = false;
  }

  /** Replaces all options. Does nothing before `onReady`. */
  sendSettings(options, background) {
    if (!this.isReady) return;
    if (background !== this.#background) {
      this.#background = background;
      this.#backgroundSeq = this.#seq++;
      if (background) {
        this.#sendText("update", { options: { color: FALLBACK_COLOR } });
        this.#socket.send(packMessage(Kind.BACKGROUND, this.#backgroundSeq, { data: background }));
      }
    }
    // An update changes only the options that it names. An image replaces color and blur by itself.
    const resets = Object.fromEntries([...(this.#optionNames ?? ["color"])].map((name) => [name, null]));
    const update = { ...resets, ...options };
    if (background) for (const name of ["color", "blur"]) delete update[name];
    // Earlier names are kept, because the update that reset them may have been rejected.
    this.#optionNames = new Set(["color", ...Object.keys(update)]);
    this.#sendText("update", { options: update });
  }

  close() {
    this.isReady = false;
    this.#closed.abort();
    this.#resetResponseTimer(false);
    this.#encoder.close();
    this.#decoder.close();
    this.#socket.close(1000);
  }

  #sendText(type, fields) {
    this.#socket.send(JSON.stringify({ type, ...fields }, (_, value) => value ?? null));
  }

  #sendPacket(packet) {
    if (!this.isReady) return;
    this.#socket.send(packMessage(Kind.FRAME, this.#seq++, packet));
    if (this.#inFlightCount++ === 0) this.#resetResponseTimer(true);
  }

  #receiveText(text) {
    const { type, seq, ...message } = JSON.parse(text);
    if (type === "ready") {
      this.isReady = true;
      this.#resetResponseTimer(false);
      this.#handlers.onReady();
    } else if (type === "dropped") {
      this.#completeFrame();
    } else if (type === "keyframe") {
      this.#needsKeyFrame = true;
    } else if (type === "error") {
      if (!message.about) return this.#fail(message.code, message.detail);
      if (message.about === "frame") this.#completeFrame();
      const isSuperseded = message.about === "background" && seq !== this.#backgroundSeq;
      if (!isSuperseded) this.#handlers.onError(message);
    }
  }

  #receiveFrame(buffer) {
    this.#completeFrame();
    this.#callCodec(() => this.#decoder.decode(unpackMessage(buffer)));
  }

  #completeFrame() {
    this.#resetResponseTimer(--this.#inFlightCount > 0);
  }

  #resetResponseTimer(isResponseDue) {
    clearTimeout(this.#responseTimer);
    if (isResponseDue) this.#responseTimer = setTimeout(() => this.#fail("connection_lost"), RESPONSE_TIMEOUT_MS);
  }

  /** WebCodecs reports some failures by throwing, and others through a callback. */
  #callCodec(call) {
    try {
      call();
    } catch (error) {
      this.#handleCodecError(error);
    }
  }

  #handleCodecError(error) {
    // Browsers reclaim the codecs of hidden tabs. The codec still works on a new connection.
    this.#fail(error.name === "QuotaExceededError" ? "connection_lost" : "codec_failed", error.message);
  }

  #fail(code, detail = "The connection has closed.") {
    if (this.#closed.signal.aborted) return;
    this.close();
    this.#handlers.onClose({ code, detail });
  }
}

// Codecs. Timestamps are in microseconds. `onFrame` must draw at once, because the image is freed when it returns.

const FRAME_RATE = 30;
const BITS_PER_PIXEL = 0.12;
const JPEG_QUALITY = 0.85;

// Baseline has no B-frames, and the server responds in High. Annex B repeats the parameter sets in each key frame.
const H264 = createVideoCodec("h264", { codec: "avc1.42e028", avc: { format: "annexb" } }, "avc1.640028");
// Not VP8: it cannot signal its color matrix, so the subject's colors shift.
const VP9 = createVideoCodec("vp9", { codec: "vp09.00.40.08" }, "vp09.00.40.08");
const JPEG = createImageCodec("jpeg");
const PNG = createImageCodec("png");

async function findSupportedCodecs() {
  const codecs = [H264, VP9, JPEG];
  const isSupported = await Promise.all(codecs.map((codec) => codec.isSupported()));
  return codecs.filter((_, index) => isSupported[index]);
}

function createVideoCodec(name, encoderConfig, decoderCodec) {
  const decoderConfig = { codec: decoderCodec, optimizeForLatency: true };
  const getEncoderConfig = (width, height) => {
    const bitrate = Math.round(width * height * FRAME_RATE * BITS_PER_PIXEL);
    return { ...encoderConfig, width, height, bitrate, framerate: FRAME_RATE, latencyMode: "realtime" };
  };
  return {
    name,
    async isSupported() {
      if (!globalThis.VideoEncoder || !globalThis.VideoDecoder) return false;
      const results = await Promise.allSettled([
        VideoEncoder.isConfigSupported(getEncoderConfig(1280, 720)),
        VideoDecoder.isConfigSupported(decoderConfig),
      ]);
      return results.every(({ value }) => value?.supported);
    },
    createEncoder(onPacket, error) {
      let size;
      const encoder = new VideoEncoder({
        output(chunk) {
          const data = new ArrayBuffer(chunk.byteLength);
          chunk.copyTo(data);
          onPacket({ data, timestamp: chunk.timestamp, isKey: chunk.type === "key" });
        },
        error,
      });
      return {
        get isBusy() {
          return encoder.encodeQueueSize > 0;
        },
        encode(canvas, timestamp, needsKeyFrame) {
          const isResized = size !== `${canvas.width}x${canvas.height}`;
          size = `${canvas.width}x${canvas.height}`;
          if (isResized) encoder.configure(getEncoderConfig(canvas.width, canvas.height));
          const frame = new VideoFrame(canvas, { timestamp });
          try {
            encoder.encode(frame, { keyFrame: needsKeyFrame || isResized });
          } finally {
            frame.close();
          }
        },
        close: () => encoder.state === "closed" || encoder.close(),
      };
    },
    createDecoder(onFrame, error) {
      const decoder = new VideoDecoder({
        output(frame) {
          onFrame(frame, frame.displayWidth, frame.displayHeight, frame.timestamp);
          frame.close();
        },
        error,
      });
      decoder.configure(decoderConfig);
      return {
        get isBusy() {
          return decoder.decodeQueueSize > 1;
        },
        decode({ data, timestamp, isKey }) {
          decoder.decode(new EncodedVideoChunk({ type: isKey ? "key" : "delta", timestamp, data }));
        },
        close: () => decoder.state === "closed" || decoder.close(),
      };
    },
  };
}

function createImageCodec(name) {
  const type = `image/${name}`;
  return {
    name,
    isSupported: async () => true,
    createEncoder: (onPacket) => ({
      isBusy: false,
      async encode(canvas, timestamp) {
        this.isBusy = true;
        const blob = await new Promise((resolve) => canvas.toBlob(resolve, type, JPEG_QUALITY));
        const data = await blob?.arrayBuffer();
        this.isBusy = false;
        if (data) onPacket({ data, timestamp, isKey: true });
      },
      close() {},
    }),
    createDecoder(onFrame, onError) {
      let pendingCount = 0;
      let previous = Promise.resolve();
      return {
        get isBusy() {
          return pendingCount > 1;
        },
        decode({ data, timestamp }) {
          pendingCount++;
          // In sequence, or a small image could overtake a large one.
          previous = previous
            .then(async () => {
              const image = await createImageBitmap(new Blob([data], { type }));
              pendingCount--;
              onFrame(image, image.width, image.height, timestamp);
              image.close();
            })
            .catch(onError);
        },
        close() {},
      };
    },
  };
}
