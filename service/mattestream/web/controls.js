// Reads the form as the server's options.

import { $ } from "./dom.js";

const BLUR_REFERENCE_SIDE = 1280; // at this size, the strength is the radius in pixels
const MAX_BLUR_RADIUS = 1000;
const CROP_MARGIN = "5%";
const SHADOW_OPACITY = 0.5;

export class Controls {
  #form;
  #fields;
  #background; // the last choice that was complete: Picture needs a file

  constructor(form, onChange) {
    this.#form = form;
    this.#fields = form.elements;
    const handleInput = () => {
      this.#refresh();
      onChange();
    };
    form.addEventListener("input", handleInput);
    form.addEventListener("submit", (event) => event.preventDefault());
    for (const swatch of form.querySelectorAll(".swatch")) {
      swatch.style.background = swatch.value;
      swatch.addEventListener("click", () => {
        this.#fields.color.value = swatch.value;
        handleInput();
      });
    }
    // Arrow keys also fire click, with no pointerType, and must not open a dialog on their way past.
    $("[value=image]", form).addEventListener("click", ({ pointerType }) => {
      if (pointerType && !this.#fields.image.files.length) this.#fields.image.click();
    });
    this.#refresh();
  }

  get usesMicrophone() {
    return this.#fields.microphone.checked;
  }

  /** `kind` is image, animation, video or stream. `size` is the input's width and height, if they are known. */
  getSettings(kind, size = [BLUR_REFERENCE_SIDE]) {
    const { matte, canvas, position, scale, crop, shadow } = this.#fields;
    const { color, strength, image = null } = this.#background;
    const options = { matte: matte.value };
    if (color) options.color = color;
    if (strength) {
      const radius = Math.ceil((strength * Math.max(...size)) / BLUR_REFERENCE_SIDE);
      options.blur = Math.min(radius, MAX_BLUR_RADIUS);
    }
    if (canvas.value) options.canvas_size = canvas.value;
    if (scale.valueAsNumber !== 1) options.scale = scale.valueAsNumber;
    if (!position.disabled) options.position = position.value;
    if (crop.checked && kind === "image") Object.assign(options, { crop: true, margin: CROP_MARGIN });
    if (shadow.checked) options.shadow = SHADOW_OPACITY;
    const format = this.#getFormat(kind);
    return { options: format ? { ...options, format } : options, background: image };
  }

  get #isTransparent() {
    return !Object.keys(this.#background).length;
  }

  #getFormat(kind) {
    const { imageFormat, videoFormat } = this.#fields;
    if (kind === "stream") return "";
    if (kind === "image") return imageFormat.value;
    // The input's own format might not play in a browser.
    return videoFormat.value || (kind === "animation" ? "gif" : this.#isTransparent ? "webm" : "mp4");
  }

  #refresh() {
    const { background, color, blur, image, canvas, position, scale } = this.#fields;
    const [file] = image.files;
    const choices = {
      color: { color: color.value },
      blur: { strength: blur.valueAsNumber },
      image: file && { image: file },
      transparent: {},
    };
    this.#background = choices[background.value] ?? this.#background ?? choices.color;
    $("#image-prompt").hidden = Boolean(file);
    position.disabled = !canvas.value && scale.valueAsNumber === 1;
    for (const element of this.#form.querySelectorAll("[data-background]")) {
      element.hidden = element.dataset.background !== background.value;
    }
    for (const swatch of this.#form.querySelectorAll(".swatch")) {
      swatch.setAttribute("aria-pressed", swatch.value === color.value);
    }
    for (const option of this.#form.querySelectorAll("[data-opaque]")) {
      option.disabled = this.#isTransparent;
      if (option.disabled && option.selected) option.parentElement.value = "";
    }
  }
}

export function isSameSettings(first, second) {
  return first.background === second.background && JSON.stringify(first.options) === JSON.stringify(second.options);
}
