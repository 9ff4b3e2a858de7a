// The side panel that lists the text found in a recording, to adjust or dismiss each region.

import { createButton, createElement, createSeekLink, formatDuration } from "./shared.js";

// A region that starts and ends this close to the recording's ends is described as permanent.
const END_TOLERANCE_S = 1;

export class MaskPanel {
  constructor(player) {
    this.player = player;
  }

  render() {
    const { text_masks: masks, masks: canAddMask, is_scanned } = this.player.data;
    const addMask = () => this.selectBox((box) => this.player.emitAction({ kind: "mask", box }));
    const emptyText = is_scanned ? "No text was found." : "The search for text has not finished.";
    return createElement(
      "div.steps",
      {},
      createElement(
        "div.mask-heading",
        {},
        createElement(
          "span.muted",
          {},
          masks.length ? "This text is masked in meetings, exports and shared cases." : emptyText,
        ),
        canAddMask && createButton("Hide a name", addMask),
      ),
      createElement(
        "div.list",
        {},
        masks.map((mask) => this.createRow(mask)),
      ),
    );
  }

  createRow(mask) {
    const { player } = this;
    const { region, is_dismissed } = mask;
    const save = (changes) => player.emitAction({ kind: "text_mask", ...mask, ...changes });
    const saveRegion = (changes) => save({ region: { ...region, ...changes } });
    const createAction = (label, onclick) =>
      createButton(label, onclick, { className: "quiet", focusKey: `${label} ${mask.id}` });
    const actions = is_dismissed
      ? [createAction("Mask it again", () => save({ is_dismissed: false }))]
      : [
          createAction("Redraw", () => this.selectBox((box) => saveRegion({ box }))),
          createAction("Start here", () => saveRegion({ start_s: player.time_s })),
          createAction("End here", () => saveRegion({ end_s: player.time_s })),
          createAction("Dismiss", () => save({ is_dismissed: true })),
        ];
    return createElement(
      is_dismissed ? "div.text-mask.muted" : "div.text-mask",
      {},
      createElement(
        "div",
        {},
        createElement("strong", {}, mask.position),
        this.describeSpan(region),
      ),
      createElement("div.mask-actions", {}, actions),
    );
  }

  describeSpan({ start_s, end_s }) {
    const { trim, length_s } = this.player.data;
    const isPermanent =
      start_s <= (trim?.start_s ?? 0) + END_TOLERANCE_S && end_s >= length_s - END_TOLERANCE_S;
    return isPermanent
      ? ", throughout"
      : [", ", createSeekLink(this.player, start_s), ` to ${formatDuration(end_s)}`];
  }

  selectBox(onSelect) {
    this.player.surface.setBoxSelectionHandler((box) => {
      this.cancelSelection();
      onSelect(box);
    });
    this.player.setPrompt("Drag a rectangle over what must not be seen. Escape cancels.");
  }

  cancelSelection() {
    this.player.surface.setBoxSelectionHandler(null);
    this.player.setPrompt("");
  }
}
