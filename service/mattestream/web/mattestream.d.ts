/** The server's options. With no `color`, `blur` or background image, the result is transparent. */
export interface Options {
  matte?: "auto" | "person" | "object" | "chroma";
  model?: string;
  /** A CSS color. */
  color?: string;
  /** A radius, in pixels of the frame that is sent. */
  blur?: number;
  fit?: "cover" | "contain" | "stretch";
  key_color?: string;
  feather?: number;
  /** `WxH`, or `background`. */
  canvas_size?: string;
  scale?: number;
  position?: string;
  shadow?: number;
  quality?: number;
  [name: string]: string | number | boolean | null | undefined;
}

export interface Settings {
  options?: Options;
  /** An image file. It replaces `color` and `blur`. */
  background?: Blob | null;
  apiKey?: string;
  /** Larger frames are scaled down to this width and height. Default: 1280. */
  maxSide?: number;
}

export interface ProcessorError {
  /**
   * A code of the REST API, or `connection_lost`, `websocket_blocked`, `codec_failed`, `file_unreadable`,
   * `server_stalled`, `track_stalled` or `track_ended`.
   */
  code: string;
  detail?: string;
  about?: "frame" | "background" | "update";
}

/** `failed` lasts until a frame succeeds or `update` is called. Only `stopped` is final. */
export type State = "connecting" | "live" | "stalled" | "reconnecting" | "failed" | "stopped";

export interface EventMap {
  /** `state`, `error` or `warning` has changed. */
  change: Event;
  /** A result was written to the track, `latency` milliseconds after its frame was captured. */
  frame: CustomEvent<{ latency: number }>;
}

export class BackgroundProcessor extends EventTarget {
  /** `server` is the base URL, and defaults to the server that this module was loaded from. */
  constructor(track: MediaStreamTrack, settings?: Settings & { server?: string | URL });

  /** The result. It never carries an unprocessed frame: unless `state` is `live`, it has no new frames. */
  readonly track: MediaStreamTrack;
  readonly state: State;
  /** Why `state` is not `live`. */
  readonly error: ProcessorError | null;
  /** A rejected background or option. The stream continues, on gray or with the earlier options. */
  readonly warning: ProcessorError | null;
  /** The codec of the frames that are sent. */
  readonly codec: "h264" | "vp9" | "jpeg" | null;

  /** Replaces the settings that it names, `options` as a whole, and reconnects if there is no connection. */
  update(settings?: Settings): void;
  /** Ends `track` and the connection. The input track keeps running. */
  stop(): void;

  addEventListener<Type extends keyof EventMap>(
    type: Type,
    listener: (event: EventMap[Type]) => void,
    options?: boolean | AddEventListenerOptions,
  ): void;
  addEventListener(...parameters: Parameters<EventTarget["addEventListener"]>): void;
}
