// The frame rate, and the latency from capture to display.

const PERIOD_MS = 1000;

export class Meter {
  #element;
  #rate;
  #latency;
  #startTime = null;
  #latencies = [];

  constructor(element, rate, latency) {
    this.#element = element;
    this.#rate = rate;
    this.#latency = latency;
  }

  reset() {
    this.#element.hidden = true;
    this.#startPeriod(null);
  }

  /** `latency` is in milliseconds. */
  addFrame(latency) {
    const now = performance.now();
    if (this.#startTime === null) return this.#startPeriod(now);
    const frameCount = this.#latencies.push(latency);
    const elapsed = now - this.#startTime;
    if (elapsed < PERIOD_MS) return;
    this.#rate.textContent = ((frameCount * 1000) / elapsed).toFixed(1);
    this.#latency.textContent = `${Math.round(this.#latencies.reduce((sum, each) => sum + each) / frameCount)} ms`;
    this.#element.hidden = false;
    this.#startPeriod(now);
  }

  #startPeriod(now) {
    this.#startTime = now;
    this.#latencies = [];
  }
}
