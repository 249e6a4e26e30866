// The original and the result, stacked, with a slider between them.

import { $, playVideo, setText } from "./dom.js";
import { Player } from "./player.js";

export class Stage {
  #element;
  #slider = $("#split");
  #player = new Player();
  #defaultPlaceholder = $("#placeholder").textContent;
  #defaultSplit;

  constructor(element) {
    this.#element = element;
    this.#slider.addEventListener("input", () => this.#applySplit());
  }

  /** `before` and `after` are media elements. `split` is the percentage of `before` that shows at first. */
  render({ before, after, placeholder = this.#defaultPlaceholder, split = this.#defaultSplit, isMirrored = false }) {
    const hasChanged = [setMedia($("#before"), before, "The original"), setMedia($("#after"), after, "The result")];
    if (hasChanged.includes(true)) this.#player.attach(after, before);
    setText($("#placeholder"), before || after ? "" : placeholder);
    if (split !== this.#defaultSplit) this.#slider.value = this.#defaultSplit = split;
    this.#slider.hidden = !(before && after);
    this.#element.classList.toggle("mirrored", isMirrored);
    this.#applySplit();
  }

  #applySplit() {
    const [before, after] = [$("#before > *"), $("#after > *")];
    const split = before && after ? this.#slider.valueAsNumber : before ? 100 : 0;
    this.#element.style.setProperty("--split", split / 100);
    $("#before-label").hidden = split < 15;
    $("#after-label").hidden = !after || split > 85;
  }
}

/** Returns whether the pane has changed. */
function setMedia(pane, media, label) {
  if (pane.firstElementChild === (media ?? null)) return false;
  pane.firstElementChild?.pause?.();
  pane.replaceChildren(...(media ? [media] : []));
  media?.setAttribute("aria-label", label);
  if (media?.srcObject) playVideo(media);
  return true;
}
