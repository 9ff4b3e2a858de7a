// The timeline bar under the video, with its lanes, playhead, tooltip and legend.

import { Filmstrip } from "./filmstrip.js";
import {
  clamp,
  createElement,
  createSegmentBlock,
  formatDuration,
  getSpanStyle,
  toCssPercentage,
} from "./shared.js";
import { containsTime } from "./video_surface.js";

const FILMSTRIP_THUMBNAIL_COUNT = 16;
const TICK_INTERVALS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];
const MAX_TICK_COUNT = 12;
// By the `reason` of an uncertain span. `name` is that of the alternative step.
const UNCERTAINTY_FORMATTERS = {
  overruled: (name) =>
    `The pictures look more like “${name}”, which would be out of the usual order.`,
  unseen: (name) => `Filled in from the usual order. The pictures look more like “${name}”.`,
  unsure: (name) => `This could also be “${name}”.`,
};

export class TimelineBar {
  constructor(player) {
    this.player = player;
    this.filmstrip = new Filmstrip(FILMSTRIP_THUMBNAIL_COUNT);
    this.playhead = createElement("div.playhead");
    this.tooltip = createElement("div.tooltip", { hidden: true });
  }

  movePlayhead(time_s) {
    this.playhead.style.left = toCssPercentage(time_s, this.player.duration_s);
  }

  /** Return the spans in which the operating field is out of view, including blanked spans. */
  listOutOfViewSpans() {
    return [...this.player.timeline.out_of_view, ...this.player.data.source.redaction.blanks];
  }

  createLegend() {
    const createEntry = (className, label) =>
      createElement("span", {}, createElement(`span.swatch.${className}`), label);
    const createKeyHint = (keys, label) =>
      createElement(
        "span",
        {},
        keys.map((key) => createElement("kbd", {}, key)),
        ` ${label}`,
      );
    return createElement(
      "div.legend.muted.windowed-only",
      {},
      this.player.isDraftActive && createEntry("confidence", "Confidence"),
      this.player.timeline.doubts.length > 0 && createEntry("uncertain", "Worth checking"),
      this.listOutOfViewSpans().length > 0 && createEntry("out-of-view", "Not in view"),
      createElement("span.spacer"),
      createKeyHint(["Space"], "play"),
      createKeyHint(["P", "N"], "previous, next step"),
      createKeyHint(["←", "→"], "5 s"),
      createKeyHint([",", "."], "0.2 s"),
      createKeyHint(["−", "+"], "speed"),
    );
  }

  render() {
    const { duration_s } = this.player;
    const { source } = this.player.data;
    this.filmstrip.load(
      source,
      { start_s: 0, end_s: duration_s },
      this.player.surface.firstFrameLoaded,
    );
    const getPointerTime = (event) => {
      const bounds = bar.getBoundingClientRect();
      return duration_s * clamp((event.clientX - bounds.left) / bounds.width, 0, 0.99999);
    };
    const commentPins = this.player.commentPanel.comments.map((comment) =>
      createElement("div.pin", { style: { left: toCssPercentage(comment.at_s, duration_s) } }),
    );
    const bar = createElement(
      "div.bar",
      { role: "group", aria: { label: "Timeline. Click to go to a moment." } },
      this.createStepLane(),
      this.createConfidenceLane(),
      source.video && this.filmstrip.element,
      this.player.transcriptPanel.createTrackLanes(),
      this.createTickLane(),
      commentPins,
      this.player.clipSelector.createMarker(duration_s),
      this.playhead,
      this.player.isEditing && this.player.reviewTools.createBoundaryHandles(getPointerTime),
      this.tooltip,
    );
    bar.onpointerdown = (event) => {
      bar.setPointerCapture(event.pointerId);
      this.player.seek(getPointerTime(event));
    };
    bar.onpointermove = (event) => {
      if (bar.hasPointerCapture(event.pointerId)) this.player.seek(getPointerTime(event));
      this.showTooltip(getPointerTime(event));
    };
    bar.onpointerleave = () => {
      this.tooltip.hidden = true;
    };
    return bar;
  }

  createStepLane() {
    const blocks = this.player.segments.map((segment) => {
      const name = this.player.isBeforeTrim(segment) ? "Trimmed" : segment.name;
      return createSegmentBlock({ ...segment, name }, this.player.duration_s);
    });
    return createElement("div.lane.names", {}, blocks);
  }

  createConfidenceLane() {
    const { isDraftActive, duration_s } = this.player;
    const createConfidenceBar = (segment) => {
      const style = {
        ...this.getClippedSpanStyle(segment),
        height: `${100 * segment.confidence}%`,
      };
      return createElement("div.confidence", { style });
    };
    const createMarkers = (selector, spans) =>
      spans.map((span) => createElement(selector, { style: this.getClippedSpanStyle(span) }));
    const outOfViewSpans = this.listOutOfViewSpans().filter((span) => span.start_s < duration_s);
    return createElement(
      "div.lane.confidence-lane",
      {},
      isDraftActive && this.player.segments.map(createConfidenceBar),
      createMarkers("div.out-of-view", outOfViewSpans),
      createMarkers("div.uncertain", this.player.timeline.doubts),
      isDraftActive && createMarkers("div.constraint", this.player.editSession.state.work.marks),
    );
  }

  createTickLane() {
    const { duration_s } = this.player;
    const interval_s =
      TICK_INTERVALS_S.find((candidate_s) => duration_s / candidate_s <= MAX_TICK_COUNT) ??
      duration_s;
    // The last 3% of the bar has no tick, because its label would overflow.
    const tickCount = Math.ceil((0.97 * duration_s) / interval_s);
    const ticks = Array.from({ length: tickCount }, (_, index) => {
      const start_s = index * interval_s;
      const style = this.getClippedSpanStyle({ start_s, end_s: start_s + interval_s });
      return createElement("div", { style }, formatDuration(start_s));
    });
    return createElement("div.lane.ticks.muted", {}, ticks);
  }

  /** Return the CSS position of a span on the bar, clipped to the end of the timeline. */
  getClippedSpanStyle({ start_s, end_s }) {
    return getSpanStyle(
      { start_s, end_s: Math.min(end_s, this.player.duration_s) },
      this.player.duration_s,
    );
  }

  /** Return the out-of-view or uncertainty warning at `time_s`, or "" if there is none. */
  getWarning(time_s) {
    const isCurrent = (span) => containsTime(span, time_s);
    if (this.player.timeline.out_of_view.some(isCurrent))
      return "The operating field is not in view.";
    const uncertainSpan = this.player.timeline.doubts.find(isCurrent);
    if (!uncertainSpan) return "";
    const alternativeStep = this.player.getStep(uncertainSpan.alternative);
    return UNCERTAINTY_FORMATTERS[uncertainSpan.reason](alternativeStep.name);
  }

  showTooltip(time_s) {
    const segment = this.player.segments[this.player.findSegmentIndex(time_s)];
    const left = toCssPercentage(time_s, this.player.duration_s);
    this.tooltip.textContent =
      `${formatDuration(time_s)}  ${segment.name}\n${this.getWarning(time_s)}`.trim();
    Object.assign(this.tooltip.style, { left, transform: `translateX(-${left})` });
    this.tooltip.hidden = false;
  }
}
