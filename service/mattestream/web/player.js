// Playback controls for a clip's result. The original follows it. Native controls would be cut by the slider.

import { $, playVideo, setText } from "./dom.js";

export class Player {
  #listeners;

  attach(result, original) {
    this.#listeners?.abort();
    const { signal } = (this.#listeners = new AbortController());
    const follower = original instanceof HTMLVideoElement && !original.srcObject ? original : null;
    follower?.pause();
    $("#player").hidden = !(result instanceof HTMLVideoElement) || Boolean(result.srcObject);
    if ($("#player").hidden) return;

    const listen = (target, types, listener) => {
      for (const type of types) target.addEventListener(type, listener, { signal });
    };
    const applySound = () => (result.muted = !$("#sound").checked);
    listen($("#play"), ["click"], () => (result.paused ? playVideo(result) : result.pause()));
    listen($("#seek"), ["input"], () => (result.currentTime = $("#seek").valueAsNumber * result.duration));
    listen($("#sound"), ["input"], applySound);
    listen(result, ["timeupdate"], () => ($("#seek").value = result.currentTime / result.duration));
    listen(result, ["playing", "pause", "seeked"], () => {
      setText($("#play"), result.paused ? "Play" : "Pause");
      if (!follower) return;
      follower.currentTime = result.currentTime;
      if (!result.paused) playVideo(follower);
      else follower.pause();
    });
    applySound();
    result.loop = true;
    playVideo(result);
  }
}
