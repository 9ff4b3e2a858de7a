// The player's searchable transcript panel, which scrolls with the playhead.

import {
  createElement,
  createSegmentBlock,
  createSwatch,
  formatDuration,
  setCurrentElement,
} from "./shared.js";
import { SEEK_OFFSET_S } from "./video_surface.js";

const TRACK_LABELS = { video: "Video", speech: "Speech", both: "Both" };

/** Return `text` in lower case and without diacritics. */
function normalizeSearchText(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}

export class TranscriptPanel {
  constructor(player) {
    this.player = player;
    this.searchInput = createElement("input", {
      type: "search",
      placeholder: "Search what was said",
      aria: { label: "Search the transcript" },
    });
    this.searchInput.oninput = () => this.render();
    this.list = createElement("div.list");
    this.element = createElement("div.transcript", {}, this.searchInput, this.list);
    this.rows = [];
  }

  /** List the utterances that match the search text, and return the panel's element. */
  render() {
    const query = normalizeSearchText(this.searchInput.value.trim());
    this.utterances = this.player.data.transcript.filter((utterance) =>
      normalizeSearchText(utterance.text).includes(query),
    );
    this.rows = this.utterances.map((utterance) => this.createRow(utterance));
    this.list.replaceChildren(
      ...(this.rows.length ? this.rows : [createElement("p.muted", {}, "Nobody says that.")]),
    );
    return this.element;
  }

  createRow({ id, start_s, text, step: stepId }) {
    const { player } = this;
    const step = stepId && player.getStep(stepId);
    return createElement(
      "div.comment",
      {},
      createElement(
        "button.line",
        { onclick: () => player.seek(start_s + SEEK_OFFSET_S) },
        createElement("strong", {}, formatDuration(start_s)),
        createElement("span", {}, text),
      ),
      step &&
        createElement("span.muted.step-label.truncate", {}, createSwatch(step.colour), step.name),
      createElement(
        "button.muted",
        { onclick: () => player.emitAction({ kind: "line", id }) },
        "Correct",
      ),
    );
  }

  /** Highlight the utterance at `time_s`, and scroll to it unless the pointer is over the list. */
  highlightUtterance(time_s) {
    const index = this.utterances?.findLastIndex((utterance) => utterance.start_s <= time_s + 1);
    const row = this.rows[index];
    if (row?.ariaCurrent === "true" || !this.element.isConnected) return;
    setCurrentElement(this.rows, row);
    if (row && !this.list.matches(":hover")) {
      this.list.scrollTop = row.offsetTop - this.list.clientHeight / 3;
    }
  }

  /** Return a timeline lane for each evidence source: video, speech and both. */
  createTrackLanes() {
    const { player } = this;
    const lanes = Object.entries(player.data.tracks).map(([name, segments]) =>
      createElement(
        "div.lane.track",
        {},
        segments.map((segment) => createSegmentBlock(segment, player.duration_s)),
        createElement("b", {}, TRACK_LABELS[name]),
      ),
    );
    const notice = player.data.track_notice;
    return notice ? [...lanes, createElement("div.muted", {}, notice)] : lanes;
  }
}
