// Error messages for the page's user. The server's `detail` is written for API callers.

const ASK_OPERATOR = "Ask whoever runs the server";
const RESTARTING = ["The server is restarting.", "Try again in a moment."];

// By code: a headline and the next step. {file} is "file" or "background picture".
const MESSAGES = {
  insecure_context: [
    "The camera needs a secure page.",
    "Open this page over HTTPS or at localhost. Photos and clips work without that.",
  ],
  camera_denied: [
    "The camera was refused.",
    "Allow it in this site's settings, next to the address bar, and start it again. Or open a photo or clip.",
  ],
  camera_missing: ["No camera was found.", "Connect one, or open a photo or clip."],
  camera_failed: ["The camera could not be started.", "Close any other program that uses it, and start it again."],
  track_ended: ["The camera stopped.", "It was unplugged, or its permission was withdrawn."],
  microphone_failed: ["The microphone could not be used.", "Allow it in this site's settings, or record without it."],
  recording_failed: ["This browser could not record the video.", "Try another browser."],
  codec_failed: ["This browser could not encode or decode the video.", "Try another browser."],
  connection_lost: ["The connection to the server was lost.", "The page keeps trying, and resumes by itself."],
  websocket_blocked: ["Live video cannot reach the server.", `${ASK_OPERATOR} to let WebSockets through its proxy.`],
  origin_not_allowed: [
    "The server does not accept this page's address.",
    `${ASK_OPERATOR} to make its proxy keep the Host header, or to list this address in MATTESTREAM_ALLOWED_ORIGINS.`,
  ],
  host_not_allowed: [
    "The server does not accept this page's address.",
    `${ASK_OPERATOR} to list its name in MATTESTREAM_ALLOWED_HOSTS.`,
  ],
  unreachable: ["The server could not be reached.", "Check your connection, and try again."],
  unauthorized: ["The API key is missing or wrong.", "Type this server's key under API key, and press Enter."],
  model_unavailable: [
    "The server cannot find this kind of subject yet.",
    "Its model is still downloading, or is missing. Try again in a minute. Green screen works without one.",
  ],
  no_backdrop: ["No plain backdrop was found.", "Use a green screen or a bare wall, or choose Person."],
  no_subject: ["No subject was found.", "Choose another kind under Subject, or open another file."],
  full: ["The server is busy.", "Try again in a moment."],
  disk_full: ["The server has no room for this clip.", "Remove finished clips, or try again later."],
  draining: RESTARTING,
  warming_up: RESTARTING,
  too_slow: ["The upload stalled.", "Check your connection, and try again."],
  not_found: ["This clip is no longer on the server.", "Open it again."],
  too_large: ["That {file} is too large for this server.", "Choose a smaller one."],
  too_long: ["That clip is too long for this server.", "Trim it, or split it into parts."],
  too_many_files: ["Some files were not opened, because the list is full.", "Remove finished files first."],
  unsupported_format: ["The server cannot read that kind of {file}.", "Choose another, such as a JPEG or a PNG."],
  damaged_input: ["That {file} is damaged or incomplete.", "Export or download it again, or choose another."],
  empty_file: ["That {file} is empty.", "Export or download it again, or choose another."],
  audio_only: ["That file has sound, but no picture.", "Choose a photo or a video clip."],
  file_unreadable: ["That {file} was moved, changed or deleted.", "Choose it again."],
};
// Repeating the same request cannot fix these.
const PERMANENT_CODES = new Set([
  ...["insecure_context", "camera_denied", "camera_missing", "camera_failed", "track_ended"],
  ...["microphone_failed", "recording_failed", "no_backdrop", "no_subject", "too_large", "too_long", "too_many_files"],
  ...["unsupported_format", "damaged_input", "empty_file", "audio_only", "file_unreadable", "invalid_option"],
]);

export class Problem extends Error {
  /** Takes an error as the server sends it, over REST or in a stream. */
  constructor({ code, detail = "", about = detail.match(/^(\w+):/)?.[1] }) {
    if (code === "unsupported_format" && /no video track/.test(detail)) code = "audio_only";
    if (code === "too_large" && /limit of [\d.e+]+ s\b/.test(detail)) code = "too_long";
    const fallback = ["That did not work.", `Try again, or try other settings. The server said: ${detail}`];
    const [headline, advice] = Object.hasOwn(MESSAGES, code) ? MESSAGES[code] : fallback;
    super(headline.replace("{file}", about === "background" ? "background picture" : "file"));
    Object.assign(this, { code, advice, isRetryable: !PERMANENT_CODES.has(code) });
  }
}
