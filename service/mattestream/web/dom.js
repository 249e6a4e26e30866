// Helpers for elements and downloads.

const REVOKE_DOWNLOAD_MS = 60_000;

export const $ = (selector, root = document) => root.querySelector(selector);

/** Screen readers announce every write to a live region, even of the same text. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Browsers let a script start only a muted video. */
export function createMutedVideo() {
  return Object.assign(document.createElement("video"), { muted: true, playsInline: true });
}

/** Instead of `autoplay`, which browsers pause off screen. `play` rejects when a pause or a removal interrupts it. */
export function playVideo(video) {
  video.play().catch(() => {});
}

export function createTrackVideo(track) {
  const video = Object.assign(createMutedVideo(), { srcObject: new MediaStream([track]) });
  playVideo(video);
  return video;
}

export function getMediaSize(media) {
  return [media.naturalWidth ?? media.videoWidth, media.naturalHeight ?? media.videoHeight];
}

/** Resolves to an image or a video whose size is known, or to null if the browser cannot show `blob`. */
export async function loadMedia(blob, isVideo) {
  const media = isVideo ? createMutedVideo() : new Image();
  media.src = URL.createObjectURL(blob);
  await new Promise((resolve) => {
    for (const type of ["load", "loadedmetadata", "error"]) media.addEventListener(type, resolve);
  });
  if (getMediaSize(media)[0]) return media;
  releaseMedia(media);
  return null;
}

export function releaseMedia(media) {
  if (!media) return;
  URL.revokeObjectURL(media.src);
  media.removeAttribute("src");
  media.load?.();
}

/** Names the file after `sourceName` and the type of `blob`. */
export function saveResult(blob, sourceName) {
  const subtype = blob.type.match(/\/([\w-]+)/)[1];
  const download = `${sourceName.replace(/\.[^.]*$/, "")}-mattestream.${subtype === "jpeg" ? "jpg" : subtype}`;
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_DOWNLOAD_MS);
}

export function formatDuration(seconds) {
  const rounded = Math.round(seconds);
  return `${Math.floor(rounded / 60)}:${String(rounded % 60).padStart(2, "0")}`;
}
