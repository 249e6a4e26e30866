// The two ways to open files: the picker, and drag and drop.

import { $ } from "./dom.js";

export function onFilesChosen(listener) {
  const picker = $("#file");
  $("#pick").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    if (picker.files.length) listener([...picker.files]);
    picker.value = ""; // or picking the same file again would fire no event
  });

  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      // The background's own file input handles a drop on it.
      const isHandled = event.dataTransfer.types.includes("Files") && event.target.type !== "file";
      document.body.classList.toggle("dropping", isHandled && type === "dragover");
      if (!isHandled) return;
      event.preventDefault();
      if (type === "drop" && event.dataTransfer.files.length) listener([...event.dataTransfer.files]);
    });
  }
}
