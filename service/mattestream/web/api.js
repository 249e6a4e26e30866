// The REST calls. Each takes `{ key, signal }`, and rejects with a `Problem`.

import { Problem } from "./problems.js";

const STATUS_TIMEOUT_MS = 10_000;
// A proxy in front of the server responds without a problem document.
const PROXY_CODES = {
  401: "unauthorized",
  413: "too_large",
  502: "unreachable",
  503: "unreachable",
  504: "unreachable",
};

export function checkKey(context) {
  return sendRequest("GET", "v1/devices", { ...context, timeout: STATUS_TIMEOUT_MS });
}

export function compositeImage(files, options, context) {
  return sendForm("v1/composite", files, options, context);
}

/** `context.onProgress` receives the fraction that has been uploaded. */
export async function submitJob(files, options, context) {
  return parseJson(await sendForm("v1/jobs", files, options, context));
}

export async function getJob(id, context) {
  return parseJson(await sendRequest("GET", getJobPath(id), { ...context, timeout: STATUS_TIMEOUT_MS }));
}

export function getJobResult(id, context) {
  return sendRequest("GET", `${getJobPath(id)}/result`, context);
}

export function deleteJob(id, context) {
  return sendRequest("DELETE", getJobPath(id), context);
}

/** A file that was moved or changed after it was chosen would otherwise look like a network error. */
export async function checkReadable(file, about) {
  const head = await file.slice(0, 1).arrayBuffer().catch(() => null);
  // An empty slice is not read from disk, and a missing file may report a size of 0.
  const isEmpty = head?.byteLength === 0 && (await file.arrayBuffer().catch(() => null));
  if (!head?.byteLength) throw new Problem({ code: isEmpty ? "empty_file" : "file_unreadable", about });
}

function getJobPath(id) {
  return `v1/jobs/${encodeURIComponent(id)}`;
}

async function parseJson(blob) {
  return JSON.parse(await blob.text());
}

async function sendForm(path, files, options, context) {
  const body = new FormData();
  for (const [name, value] of Object.entries(options)) body.set(name, value);
  for (const [name, file] of Object.entries(files)) {
    if (!file) continue;
    await checkReadable(file, name);
    body.set(name, file);
  }
  return sendRequest("POST", path, { ...context, body });
}

/** Resolves to a blob. `fetch` cannot report the progress of an upload. */
async function sendRequest(method, path, { key, signal, body, onProgress, timeout = 0 }) {
  signal?.throwIfAborted();
  const request = new XMLHttpRequest();
  request.open(method, path);
  Object.assign(request, { responseType: "blob", timeout });
  // A header has one character for each byte.
  if (key) request.setRequestHeader("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`);
  if (onProgress) request.upload.addEventListener("progress", ({ loaded, total }) => onProgress(loaded / total));
  const abort = () => request.abort();
  signal?.addEventListener("abort", abort);
  await new Promise((resolve) => {
    request.addEventListener("loadend", resolve);
    request.send(body);
  });
  signal?.removeEventListener("abort", abort);
  const { status, response } = request;
  if (status >= 200 && status < 300) return response;
  if (!status) throw new Problem({ code: "unreachable" });
  const error = await parseJson(response).catch(() => null);
  throw new Problem(error?.code ? error : { code: PROXY_CODES[status], detail: `HTTP status ${status}.` });
}
