// The API key field. Each submission checks the key and reports the outcome.

import { checkKey } from "./api.js";
import { $, setText } from "./dom.js";

export class KeyForm {
  #input;
  #hint;
  #request;

  constructor(form, onSubmit) {
    this.#input = $("input", form);
    this.#hint = $(".hint", form);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#reportKey();
      onSubmit();
    });
  }

  get key() {
    return this.#input.value.trim();
  }

  focus() {
    this.#input.focus({ preventScroll: true });
    // `nearest` could leave it under the sticky viewer.
    this.#input.form.scrollIntoView({ block: "end" });
  }

  async #reportKey() {
    this.#request?.abort();
    const { signal } = (this.#request = new AbortController());
    setText(this.#hint, "Checking the key…");
    const outcome = await checkKey({ key: this.key, signal }).then(
      () => "The server accepts this key.",
      (problem) => (problem.code === "unauthorized" ? "The server rejected this key." : problem.message),
    );
    if (!signal.aborted) setText(this.#hint, outcome);
  }
}
