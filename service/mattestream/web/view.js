// Renders the active source. Text from users and from the server only ever becomes text nodes.

import { $, setText } from "./dom.js";
import { Meter } from "./meter.js";
import { Stage } from "./stage.js";

export class View {
  meter = new Meter($("#meter"), $("#rate"), $("#latency"));
  #stage = new Stage($("#stage"));
  #state = {};
  #problem = null;
  #onUnauthorized;

  constructor({ onRetry, onUnauthorized }) {
    this.#onUnauthorized = onUnauthorized;
    $("#retry").addEventListener("click", onRetry);
    $("#cancel").addEventListener("click", () => this.#state.onCancel());
    $("#download").addEventListener("click", () => this.#state.onDownload());
  }

  /**
   * Whatever `state` omits is cleared. `progress` is a fraction, or null while that is unknown.
   * `before`, `after`, `placeholder`, `split` and `isMirrored` are those of `Stage.render`.
   */
  render(state = {}) {
    const { status = "", problem = null, progress, recordLabel, onCancel, onDownload } = (this.#state = state);
    this.#stage.render(state);
    setText($("#status"), status);
    $("#progress").hidden = progress === undefined;
    if (Number.isFinite(progress)) $("#progress").value = progress;
    else $("#progress").removeAttribute("value");
    $("#cancel").hidden = !onCancel;
    $("#download").disabled = !onDownload;
    $("#record").hidden = !recordLabel;
    setText($("#record"), recordLabel ?? "");
    this.showProblem(problem, state.canRetry);
  }

  /** Lasts until the next `render`. */
  showProblem(problem, canRetry = false) {
    setText($("#notice strong"), problem?.message ?? "");
    setText($("#notice span"), problem?.advice ?? "");
    $("#retry").hidden = !canRetry;
    if (problem !== this.#problem && problem?.code === "unauthorized") this.#onUnauthorized();
    this.#problem = problem;
  }
}
