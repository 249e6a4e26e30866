// Decides whether a file is sent as an image or as a video job.

// A system that does not know a container gives its files no media type.
const VIDEO_NAME = /\.(mp4|m4v|mov|webm|mkv|avi|m?2?ts|mxf|flv|3gp|mpe?g|ogv|wmv|y4m)$/i;
const AUDIO_NAME = /\.(m4a|mp3|wav|flac|aac|opus)$/i;
const HEAD_BYTES = 4 << 20;
const ANIMATION_SIGNATURES = [
  /^GIF8[^]*?(NETSCAPE2\.0|!\xf9\x04[^]{4}\0[,!][^]*?\0!\xf9\x04[^]{4}\0[,!])/, // it loops, or has two frame headers
  /^.PNG\r\n(?:(?!IDAT)[^]){0,65536}?acTL/,
];
const WEBP_FLAGS_OFFSET = 20;
const WEBP_ANIMATION_FLAG = 2;

export function isVideoFile(file) {
  return file.type.startsWith("video/") || VIDEO_NAME.test(file.name);
}

/** Resolves to image, animation, video or audio. */
export async function detectKind(file) {
  if (isVideoFile(file)) return "video";
  if (file.type.startsWith("audio/") || AUDIO_NAME.test(file.name)) return "audio";
  const head = new TextDecoder("latin1").decode(await file.slice(0, HEAD_BYTES).arrayBuffer());
  const isAnimatedWebp = /^RIFF[^]{4}WEBPVP8X/.test(head) && head.charCodeAt(WEBP_FLAGS_OFFSET) & WEBP_ANIMATION_FLAG;
  return isAnimatedWebp || ANIMATION_SIGNATURES.some((signature) => signature.test(head)) ? "animation" : "image";
}
