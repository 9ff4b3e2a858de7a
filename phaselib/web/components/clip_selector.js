// Choosing a clip's start and end at the playhead.

import { createButton, createElement, formatDuration, getSpanStyle } from "./shared.js";

const DEFAULT_DURATION_S = 30;

export class ClipSelector {
  constructor(player) {
    this.player = player;
    this.span = null;
  }

  /** Select the step at the playhead, or the next seconds if there is no step. */
  open() {
    const { segments, segmentIndex, time_s } = this.player;
    const segment = segments[segmentIndex];
    const hasStep = segment && segment.step !== "idle";
    this.setSpan(hasStep ? segment.start_s : time_s, hasStep ? segment.end_s : undefined);
  }

  close() {
    this.span = null;
    this.player.render();
  }

  setSpan(start_s, end_s = start_s + DEFAULT_DURATION_S) {
    const { trim, length_s } = this.player.data;
    const clampedEnd_s = Math.min(end_s, length_s);
    const clampedStart_s = Math.max(Math.min(start_s, clampedEnd_s - 1), trim?.start_s ?? 0);
    this.span = { start_s: clampedStart_s, end_s: Math.max(clampedEnd_s, clampedStart_s + 1) };
    this.player.render();
  }

  setStartAtPlayhead() {
    const { time_s } = this.player;
    this.setSpan(time_s, time_s < this.span.end_s ? this.span.end_s : undefined);
  }

  setEndAtPlayhead() {
    const { time_s } = this.player;
    const { start_s } = this.span;
    this.setSpan(start_s < time_s ? start_s : time_s - DEFAULT_DURATION_S, time_s);
  }

  submit() {
    this.player.emitAction({ kind: "clip", span: this.span });
    this.close();
  }

  /** Return the selected span's outline on a timeline bar of `duration_s`, if there is one. */
  createMarker(duration_s) {
    return (
      this.span && createElement("div.clip-span", { style: getSpanStyle(this.span, duration_s) })
    );
  }

  createPrompt() {
    if (!this.span) return null;
    const { start_s, end_s } = this.span;
    return createElement(
      "div.clip-prompt",
      { role: "group", aria: { label: "Clip" } },
      createElement("strong", {}, `Clip: ${formatDuration(start_s)} to ${formatDuration(end_s)}`),
      createButton("Start here", () => this.setStartAtPlayhead()),
      createButton("End here", () => this.setEndAtPlayhead()),
      createButton("Play it", () => this.player.playSpan(start_s, end_s)),
      createButton("Save or export…", () => this.submit(), { className: "primary" }),
      createButton("Cancel", () => this.close()),
    );
  }
}
