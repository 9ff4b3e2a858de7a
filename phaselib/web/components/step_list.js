// The side panel that lists a timeline's steps.

import {
  createElement,
  createSwatch,
  formatDuration,
  formatProbability,
  setCurrentElement,
} from "./shared.js";
import { SEEK_OFFSET_S } from "./video_surface.js";

const LOW_CONFIDENCE_THRESHOLD = 0.7;

export class StepList {
  constructor(player) {
    this.player = player;
    this.rows = [];
  }

  render() {
    const { isDraftActive } = this.player;
    const headings = ["Step", "Starts", "Lasts", isDraftActive && "Confidence"]
      .filter(Boolean)
      .map((heading) => createElement("span", {}, heading));
    this.rows = this.player.segments.map((segment) => this.createRow(segment));
    this.list = createElement("div.list", {}, this.rows);
    return createElement(
      isDraftActive ? "div.steps.draft" : "div.steps",
      {},
      createElement("div.step.muted", {}, headings),
      this.list,
    );
  }

  createRow(segment) {
    const className = segment.confidence < LOW_CONFIDENCE_THRESHOLD ? "low-confidence" : "";
    return createElement(
      "button.step",
      {
        hidden: this.player.isBeforeTrim(segment),
        title: segment.definition,
        onclick: () => this.player.seek(segment.start_s + SEEK_OFFSET_S),
      },
      createElement("span.truncate", {}, createSwatch(segment.colour), segment.name),
      createElement("span", {}, formatDuration(segment.start_s)),
      createElement("span", {}, formatDuration(segment.end_s - segment.start_s)),
      this.player.isDraftActive &&
        createElement("span", { className }, formatProbability(segment.confidence)),
    );
  }

  highlightRow(index) {
    const row = this.rows[index];
    if (!row?.isConnected || row.ariaCurrent === "true") return;
    setCurrentElement(this.rows, row);
    this.list.scrollTop = row.offsetTop - (this.list.clientHeight - row.clientHeight) / 2;
  }
}
