// Full-screen mode for meetings: the video fills a dark screen, and a clicker controls it.

import { createButton } from "./shared.js";

const CONTROLS_TIMEOUT_MS = 2500;

export class FullscreenController {
  /**
   * Control full-screen mode for `root`.
   *
   * `player` has `surfaces`, and the methods `togglePlayback`, `pause`, `selectNext` and
   * `selectPrevious`.
   */
  constructor(root, player) {
    this.root = root;
    this.player = player;
    const handleKeyDown = (event) => this.handleKeyDown(event);
    root.onpointermove = root.onpointerdown = () => this.showControls();
    root.onfullscreenchange = () => {
      window[this.isActive ? "addEventListener" : "removeEventListener"](
        "keydown",
        handleKeyDown,
        true,
      );
      root.classList.remove("blacked-out");
      for (const surface of player.surfaces) surface.updateControls();
      this.showControls();
    };
  }

  get isActive() {
    return this.root.matches(":fullscreen");
  }

  toggle() {
    return this.isActive ? document.exitFullscreen() : this.root.requestFullscreen();
  }

  /** Return the Draw and Full screen buttons. The latter calls `enter` to enter the mode. */
  createButtons(enter = () => this.toggle()) {
    return [
      createButton("Draw", () => this.toggleDrawing(), {
        title: "Pause, and draw on the frame (D in full screen)",
      }),
      createButton("Full screen", () => (this.isActive ? this.toggle() : enter())),
    ];
  }

  toggleDrawing() {
    const { surfaces } = this.player;
    const wasActive = surfaces.some((surface) => surface.drawing.isActive);
    this.player.pause();
    for (const surface of surfaces) surface.setDrawing(!wasActive);
  }

  showControls() {
    clearTimeout(this.idleTimer);
    this.root.classList.remove("idle");
    if (!this.isActive) return;
    this.idleTimer = setTimeout(() => this.root.classList.add("idle"), CONTROLS_TIMEOUT_MS);
  }

  /** Handle the keys that presentation clickers send. Any key ends a blackout. */
  handleKeyDown(event) {
    if (!this.isActive || event.ctrlKey || event.metaKey || event.altKey) return;
    const { root, player } = this;
    const blackOut = () => {
      player.pause();
      root.classList.add("blacked-out");
    };
    const actionsByKey = {
      pagedown: () => player.selectNext(),
      arrowright: () => player.selectNext(),
      pageup: () => player.selectPrevious(),
      arrowleft: () => player.selectPrevious(),
      " ": () => player.togglePlayback(),
      f5: () => player.togglePlayback(),
      b: blackOut,
      ".": blackOut,
      d: () => this.toggleDrawing(),
    };
    const action = root.classList.contains("blacked-out")
      ? () => root.classList.remove("blacked-out")
      : actionsByKey[event.key.toLowerCase()];
    if (event.key === "Tab") this.showControls();
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }
}
