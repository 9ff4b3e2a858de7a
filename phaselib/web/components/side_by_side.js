// Plays two cases side by side. Each step starts in both at once, and the case that finishes it
// first pauses until the other has finished.

import { FullscreenController } from "./fullscreen.js";
import {
  createElement,
  createSwatch,
  defineComponent,
  formatDuration,
  getOrCreateRoot,
  setCurrentElement,
  updateRenderKey,
} from "./shared.js";
import { createSpeedSelect, SEEK_OFFSET_S, VideoSurface } from "./video_surface.js";

class SideBySidePlayer {
  constructor(root) {
    this.panes = [this.createPane(), this.createPane()];
    this.surfaces = this.panes.map(({ surface }) => surface);
    this.fullscreen = new FullscreenController(root, this);
    this.stepTitle = createElement("div.step-title");
    this.stepList = createElement("div.steps");
    this.playButton = createElement(
      "button.primary",
      { onclick: () => this.togglePlayback() },
      "Play",
    );
    this.slider = createElement("input", {
      type: "range",
      min: 0,
      step: "any",
      aria: { label: "Time in the step" },
      oninput: () => this.seekToStep(this.stepIndex, Number(this.slider.value)),
    });
    const speedSelect = createSpeedSelect((rate) => {
      for (const { surface } of this.panes) surface.setPlaybackRate(rate);
    });
    root.append(
      this.stepTitle,
      createElement("div.sides", {}, ...this.panes.map((pane) => pane.element)),
      createElement(
        "div.overlay",
        {},
        createElement(
          "div.controls",
          {},
          this.playButton,
          speedSelect,
          this.slider,
          this.fullscreen.createButtons(),
        ),
        this.stepList,
      ),
    );
  }

  togglePlayback() {
    this.setPlaying(!this.isPlaying);
  }

  pause() {
    this.setPlaying(false);
  }

  /** For a clicker: resume a paused step, or else play the next one. */
  selectNext() {
    if (!this.isPlaying) this.setPlaying(true);
    else if (this.stepIndex + 1 < this.steps.length) this.seekToStep(this.stepIndex + 1);
  }

  selectPrevious() {
    this.seekToStep(Math.max(this.stepIndex - 1, 0));
  }

  createPane() {
    const surface = new VideoSurface(() => this.handleTimeUpdate());
    surface.video.onended = () => this.handleTimeUpdate();
    const titleLabel = createElement("strong.truncate");
    const timeLabel = createElement("span");
    const caption = createElement("div.caption", {}, titleLabel, timeLabel);
    const element = createElement("div", {}, caption, surface.element);
    return { surface, titleLabel, timeLabel, element };
  }

  /** Load two `cases`. Each of `steps` has a span for each case, or null if the case lacks it. */
  setData({ cases, steps }) {
    this.steps = null; // disables `handleTimeUpdate` while the sources change
    for (const [paneIndex, pane] of this.panes.entries()) {
      pane.surface.setSource(cases[paneIndex].source);
      pane.titleLabel.textContent = cases[paneIndex].title;
    }
    const formatSpan = (span) => (span ? formatDuration(span.end_s - span.start_s) : "–");
    this.stepButtons = steps.map((step, index) =>
      createElement(
        "button",
        { onclick: () => this.seekToStep(index) },
        createSwatch(step.colour),
        step.name,
        createElement("span.muted", {}, ` ${step.spans.map(formatSpan).join(" | ")}`),
      ),
    );
    this.stepList.replaceChildren(...this.stepButtons);
    this.steps = steps;
    this.isPlaying = false;
    this.seekToStep(0);
  }

  /** Seek both videos to `offset_s` after the start of step `stepIndex`. */
  seekToStep(stepIndex, offset_s = 0) {
    const { spans, name, colour } = this.steps[stepIndex];
    this.stepTitle.replaceChildren(createSwatch(colour), name);
    this.stepIndex = stepIndex;
    this.isSeeking = true;
    setCurrentElement(this.stepButtons, this.stepButtons[stepIndex]);
    this.slider.max = Math.max(...spans.map((span) => (span ? span.end_s - span.start_s : 0)));
    for (const [paneIndex, { surface }] of this.panes.entries()) {
      const span = spans[paneIndex];
      surface.element.classList.toggle("step-missing", !span);
      if (span) surface.seek(Math.min(span.start_s + offset_s + SEEK_OFFSET_S, span.end_s));
    }
    this.isSeeking = false;
    this.setPlaying(this.isPlaying);
  }

  /** Return whether pane `paneIndex` has nothing left to play in the current step. */
  hasFinishedStep(paneIndex) {
    const span = this.steps[this.stepIndex].spans[paneIndex];
    const { surface } = this.panes[paneIndex];
    return (
      !span ||
      !surface.source.video ||
      surface.video.ended ||
      surface.time_s >= span.end_s - SEEK_OFFSET_S
    );
  }

  setPlaying(isPlaying) {
    this.isPlaying = isPlaying;
    this.playButton.textContent = isPlaying ? "Pause" : "Play";
    for (const [paneIndex, { surface }] of this.panes.entries()) {
      if (isPlaying && !this.hasFinishedStep(paneIndex)) surface.play();
      else surface.pause();
    }
    this.handleTimeUpdate();
  }

  handleTimeUpdate() {
    if (!this.steps || this.isSeeking) return;
    const elapsedTimes_s = this.panes.map(({ surface, timeLabel }, paneIndex) => {
      const span = this.steps[this.stepIndex].spans[paneIndex];
      const elapsed_s = span ? Math.max(Math.min(surface.time_s, span.end_s) - span.start_s, 0) : 0;
      timeLabel.textContent = span
        ? `${formatDuration(elapsed_s)} / ${formatDuration(span.end_s - span.start_s)}`
        : "Not in this case";
      if (this.hasFinishedStep(paneIndex)) surface.pause();
      return elapsed_s;
    });
    this.slider.value = Math.max(...elapsedTimes_s);
    if (this.isPlaying && this.hasFinishedStep(0) && this.hasFinishedStep(1)) {
      if (this.stepIndex + 1 < this.steps.length) this.seekToStep(this.stepIndex + 1);
      else this.setPlaying(false);
    }
  }
}

function renderSideBySidePlayer({ parentElement, data }) {
  const root = getOrCreateRoot(parentElement);
  root.player ??= new SideBySidePlayer(root);
  if (updateRenderKey(root, data)) root.player.setData(data);
}

export default defineComponent(renderSideBySidePlayer);
