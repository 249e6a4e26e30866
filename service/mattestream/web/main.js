// Connects the controls and the view to the active source: the camera while it runs, and otherwise the files.

import { CameraSource } from "./camera-source.js";
import { Controls } from "./controls.js";
import { $ } from "./dom.js";
import { onFilesChosen } from "./file-choice.js";
import { FileList } from "./file-list.js";
import { KeyForm } from "./key-form.js";
import { View } from "./view.js";

let camera = null;
const getSource = () => camera ?? files;

const controls = new Controls($("#controls"), () => getSource().update());
const keyForm = new KeyForm($("#key-form"), () => (camera ? camera.retry() : files.retryUnauthorized()));
const view = new View({ onRetry: () => getSource().retry(), onUnauthorized: () => keyForm.focus() });
const files = new FileList(controls, keyForm, view, () => setCamera(null));

function setCamera(next) {
  if (next === camera) return;
  camera?.stop();
  camera = next;
  $("#camera").textContent = camera ? "Stop camera" : "Start camera";
  files.setActive(!camera);
  camera?.start();
}

function handleCameraError(problem) {
  setCamera(null);
  view.showProblem(problem);
}

$("#camera").addEventListener("click", () => {
  setCamera(camera ? null : new CameraSource(controls, keyForm, view, handleCameraError));
});
$("#record").addEventListener("click", () => camera?.toggleRecording());
onFilesChosen((chosen) => files.addFiles(chosen));
files.restoreJobs();
