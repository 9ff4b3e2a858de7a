// The player's tools for correcting and confirming a timeline.

import { GuidedReview } from "./guide.js";
import { clamp, createButton, createElement, createSwatch, toCssPercentage } from "./shared.js";
import { SEEK_OFFSET_S } from "./video_surface.js";

// Matched against `event.code`, so that Shift and the keyboard layout have no effect.
const STEP_KEYS = [..."1234567890QWRTYUIOFGHJKL"];
const MAX_SINGLE_COLUMN_STEPS = 9;
const DRAG_THRESHOLD_PX = 2;

export class ReviewTools {
  constructor(player) {
    this.player = player;
    this.toolbar = createElement("div.tools");
    this.palette = createElement("div.palette");
    this.completeCheckbox = createElement("input", { type: "checkbox" });
    this.guidedReview = new GuidedReview(player);
    // The kind of edit that a step key makes: "starts" or "is".
    this.editKind = "starts";
  }

  /** The latest constraint if it starts a step, or else null. The E key ends that step. */
  get openConstraint() {
    const constraint = this.player.editSession.state.work.marks.at(-1);
    return constraint?.starts && constraint.step !== "idle" ? constraint : null;
  }

  editAtPlayhead(kind, stepId) {
    if (this.guidedReview.isActive && kind === "starts" && stepId !== "idle") {
      this.guidedReview.accept(stepId);
    } else {
      this.player.editSession.applyEdit({ kind, step: stepId, at_s: this.player.time_s });
    }
  }

  undo() {
    this.player.editSession.undo(() => this.guidedReview.seekToProposalIfActive());
  }

  redo() {
    this.player.editSession.redo(() => this.guidedReview.seekToProposalIfActive());
  }

  startGuidedReview() {
    this.editKind = "starts";
    this.player.activePanel = "edit";
    this.guidedReview.start();
  }

  clearDraft() {
    const { player } = this;
    player.editSession.applyEdit({ kind: "clear", at_s: 0 }, () => {
      this.guidedReview.stop();
      this.editKind = "starts";
      player.activePanel = "edit";
      player.seek(0);
      player.editSession.message =
        "The draft is cleared. Press a step's key where it starts, and E where it ends. Undo brings the draft back.";
    });
  }

  seekToNextUncertainTime() {
    const { player } = this;
    player.editSession.findNextUncertainTime((time_s) => {
      this.guidedReview.stop();
      this.editKind = "is";
      player.activePanel = "edit";
      player.surface.pause();
      player.seek(time_s + SEEK_OFFSET_S);
      player.editSession.message = "Which step is this? Press its key.";
    });
  }

  confirmTimeline({ openNextDraft }) {
    const { player } = this;
    player.editSession.confirm(this.completeCheckbox.checked, () => {
      this.guidedReview.stop();
      player.isEditing = false;
      player.activePanel = "steps";
      player.emitAction({ kind: "confirmed", next: openNextDraft });
    });
  }

  /** Merge the current segment into the previous one (`direction` -1) or the next one (1). */
  mergeSegment(direction) {
    const neighbor = this.player.segments[this.player.segmentIndex + direction];
    if (neighbor) this.editAtPlayhead("relabel", neighbor.step);
  }

  /** Return the handler for a keyboard `event`, or a falsy value if the key is unbound. */
  getKeyAction(event) {
    const { data, isDraftActive } = this.player;
    const key = event.key.toLowerCase();
    if (event.ctrlKey || event.metaKey) {
      return { z: () => (event.shiftKey ? this.redo() : this.undo()), y: () => this.redo() }[key];
    }
    if (event.repeat) return;
    const stepIndex = STEP_KEYS.indexOf(event.code.replace(/^(Digit|Numpad|Key)/, ""));
    const step = data.steps.filter(({ id }) => id !== "idle")[stepIndex];
    const alternateKind = this.editKind === "is" ? "starts" : "is";
    const editKind = event.shiftKey ? alternateKind : this.editKind;
    if (step) return () => this.editAtPlayhead(editKind, step.id);
    return {
      e: () => this.editAtPlayhead(editKind, "idle"),
      d: isDraftActive && (() => this.seekToNextUncertainTime()),
      s: isDraftActive && (() => this.startGuidedReview()),
      ...this.guidedReview.getKeyActions(),
    }[key];
  }

  render() {
    this.renderPalette();
    this.renderToolbar();
  }

  renderPalette() {
    const buttons = this.player.data.steps.map((step, index) => this.createStepButton(step, index));
    // Idle moves from last to first, because it is needed after every step.
    if (this.player.timeline.marks_idle) buttons.unshift(buttons.pop());
    const hasTwoColumns = buttons.length > MAX_SINGLE_COLUMN_STEPS;
    const scrollTop = this.palette.lastChild?.scrollTop;
    this.palette.replaceChildren(
      createElement(
        "div.edit-kinds",
        {},
        this.createEditKindRadio("starts", "Starts here"),
        this.createEditKindRadio("is", "This moment is"),
        createElement("span.muted", {}, "Shift: the other"),
      ),
      createElement(hasTwoColumns ? "div.list.keys.two-columns" : "div.list.keys", {}, buttons),
    );
    this.palette.lastChild.scrollTop = scrollTop;
  }

  createEditKindRadio(editKind, label) {
    const radio = createElement("input", {
      type: "radio",
      name: "edit-kind",
      checked: this.editKind === editKind,
      onchange: () => {
        this.editKind = editKind;
        this.render();
      },
    });
    return createElement("label", {}, radio, label);
  }

  createStepButton(step, index) {
    const isIdle = step.id === "idle";
    const endLabel = this.openConstraint
      ? `End: ${this.player.getStep(this.openConstraint.step).name}`
      : "End the step";
    const label = isIdle && this.editKind === "starts" ? endLabel : step.name;
    const shortcut = createElement("kbd", {}, isIdle ? "E" : (STEP_KEYS[index] ?? ""));
    return createElement(
      "button.key",
      { title: step.definition, onclick: () => this.editAtPlayhead(this.editKind, step.id) },
      createElement("span.truncate", {}, shortcut, createSwatch(step.colour), label),
      createElement("span.muted", {}, step.definition),
    );
  }

  renderToolbar() {
    const { editSession, data, isEditing, isDraftActive } = this.player;
    if (!isEditing) {
      this.toolbar.replaceChildren();
      return;
    }
    this.cutOffCheckbox = createElement("input", {
      type: "checkbox",
      onchange: () => this.editAtPlayhead("cut_off", "idle"),
    });
    const mergeProperties = { title: "Give this segment to its neighbour" };
    const hasNextDraft = data.drafts_waiting > 0;
    const controls = createElement(
      "div.controls",
      {},
      isDraftActive &&
        createButton(
          ["Guided check ", createElement("kbd", {}, "S")],
          () => this.startGuidedReview(),
          { title: "Go to the start of each step in turn" },
        ),
      isDraftActive &&
        createButton(["Next uncertain moment ", createElement("kbd", {}, "D")], () =>
          this.seekToNextUncertainTime(),
        ),
      this.createStepSelect("Relabel…", "relabel"),
      this.createStepSelect("Split here…", "split"),
      createButton("Merge left", () => this.mergeSegment(-1), mergeProperties),
      createButton("Merge right", () => this.mergeSegment(1), mergeProperties),
      createButton("Undo", () => this.undo(), {
        disabled: !editSession.undoStack.length,
        title: "Ctrl+Z",
      }),
      createButton("Redo", () => this.redo(), {
        disabled: !editSession.redoStack.length,
        title: "Ctrl+Y",
      }),
      isDraftActive &&
        createButton(
          data.unreliable ? "Clear draft and label by hand" : "Clear draft",
          () => this.clearDraft(),
          { className: data.unreliable ? "primary" : "" },
        ),
      createButton("Discard changes", () => editSession.discardEdits(), {
        disabled: !editSession.state.unsaved,
      }),
      createElement(
        "label.muted",
        { title: "The recording starts or ends inside this step" },
        this.cutOffCheckbox,
        "Cut off",
      ),
      createElement(
        "span.confirm",
        {},
        createButton("Confirm", () => this.confirmTimeline({ openNextDraft: false }), {
          className: hasNextDraft ? "" : "primary",
        }),
        hasNextDraft &&
          createButton("Confirm and next", () => this.confirmTimeline({ openNextDraft: true }), {
            className: "primary",
          }),
      ),
    );
    this.toolbar.replaceChildren(controls, this.createCompletenessPrompt() ?? "");
  }

  /** Return a select that makes an edit of `editKind` with the chosen step. */
  createStepSelect(label, editKind) {
    const options = this.player.data.steps.map((step) =>
      createElement("option", { value: step.id }, step.name),
    );
    const onchange = ({ target }) => {
      this.editAtPlayhead(editKind, target.value);
      target.blur();
    };
    const placeholder = createElement("option", { hidden: true }, label);
    return createElement("select.picker", { aria: { label }, onchange }, placeholder, options);
  }

  /** Return the checkbox that declares the unassessed steps assessed, or null if there are none. */
  createCompletenessPrompt() {
    const stepNames = this.player.timeline.not_assessed
      .filter((id) => id !== "idle")
      .map((id) => this.player.getStep(id).name);
    if (!stepNames.length) return null;
    const label = `I have also looked for: ${stepNames.join(", ")}. Otherwise these stay "not assessed".`;
    return createElement("label.muted", {}, this.completeCheckbox, label);
  }

  /** Update "Cut off" for the current segment. It is visible only in the first and last step. */
  updateCutOffCheckbox() {
    if (!this.cutOffCheckbox) return;
    const { segmentIndex, segments } = this.player;
    const { trim } = this.player.data;
    const segment = segments[segmentIndex];
    const isAtTrim =
      trim &&
      ((trim.start_s > 0 && segment.start_s <= trim.start_s) || segment.end_s >= trim.end_s);
    const isStep = ({ step }) => step !== "idle";
    const outerStepIndices = [segments.findIndex(isStep), segments.findLastIndex(isStep)];
    this.cutOffCheckbox.checked = segment.cut_off;
    this.cutOffCheckbox.disabled = Boolean(isAtTrim && segment.cut_off);
    this.cutOffCheckbox.parentNode.hidden = !outerStepIndices.includes(segmentIndex);
  }

  /** Return a drag handle for each boundary. `getPointerTime` maps a pointer event to seconds. */
  createBoundaryHandles(getPointerTime) {
    const { segments } = this.player;
    return segments
      .slice(1)
      .map((nextSegment, index) =>
        this.createBoundaryHandle(segments[index], nextSegment, getPointerTime),
      );
  }

  /** Return a handle that moves the boundary between two segments, and seeks during the drag. */
  createBoundaryHandle(previousSegment, nextSegment, getPointerTime) {
    const { player } = this;
    const handle = createElement("div.grip", {
      style: { left: toCssPercentage(nextSegment.start_s, player.duration_s) },
      title: "Drag to move this boundary",
    });
    const getTargetTime = (event) => {
      const roundedTime_s = Math.round(10 * getPointerTime(event)) / 10;
      return clamp(roundedTime_s, previousSegment.start_s, nextSegment.end_s);
    };
    handle.onpointerdown = (downEvent) => {
      downEvent.stopPropagation();
      handle.setPointerCapture(downEvent.pointerId);
      let isDragging = false;
      handle.onpointermove = (event) => {
        isDragging ||= Math.abs(event.clientX - downEvent.clientX) > DRAG_THRESHOLD_PX;
        if (!isDragging) return;
        handle.style.left = toCssPercentage(getTargetTime(event), player.duration_s);
        player.seek(getTargetTime(event));
      };
      handle.onpointerup = (event) => {
        handle.onpointermove = handle.onpointerup = null;
        if (isDragging) {
          const edit = { kind: "move", at_s: nextSegment.start_s, to_s: getTargetTime(event) };
          player.editSession.applyEdit(edit);
        } else {
          player.seek(getPointerTime(event));
        }
      };
    };
    return handle;
  }
}
