// Guided review: seeks to the draft's start of each step in turn, so that one key accepts it.

import { createButton, createElement, createSwatch } from "./shared.js";
import { SEEK_OFFSET_S } from "./video_surface.js";

// A playhead this close to the proposed start snaps to it.
const SNAP_TOLERANCE_S = 5 * SEEK_OFFSET_S;

export class GuidedReview {
  constructor(player) {
    this.player = player;
    this.stop();
  }

  start() {
    this.isActive = true;
    this.acceptedConstraints = [];
    this.seekToProposal();
    this.player.editSession.message = "";
    this.player.render();
  }

  stop() {
    this.isActive = false;
    this.acceptedConstraints = [];
  }

  /** Return the first segment of each occurrence of a step. Idle time does not end one. */
  listStartSegments() {
    const segments = this.player.timeline.segments.filter((segment) => segment.step !== "idle");
    return segments.filter((segment, index) => segment.step !== segments[index - 1]?.step);
  }

  /**
   * The first start segment after the last accepted one, or undefined at the end.
   *
   * Undo removes an accepted constraint from the session, which moves the proposal back.
   */
  get proposal() {
    const { marks: constraints } = this.player.editSession.state.work;
    const isInSession = ({ step, start_s }) =>
      constraints.some(
        (constraint) =>
          constraint.starts && constraint.step === step && constraint.start_s === start_s,
      );
    const lastAcceptedStart_s = this.acceptedConstraints.findLast(isInSession)?.start_s ?? -1;
    return this.listStartSegments().find((segment) => segment.start_s > lastAcceptedStart_s);
  }

  seekToProposal() {
    this.player.surface.pause();
    if (this.proposal) {
      this.player.seek(this.proposal.start_s + SEEK_OFFSET_S);
    } else {
      this.stop();
      this.player.editSession.message =
        "That was the last step. Confirm, or press D to look at what is still in doubt.";
    }
  }

  seekToProposalIfActive() {
    if (this.isActive) this.seekToProposal();
  }

  /** Start step `stepId` at the playhead. It defaults to the proposed step. */
  accept(stepId) {
    const { player } = this;
    const buildEdit = () => {
      const { proposal } = this;
      const isAtProposal = Math.abs(player.time_s - proposal?.start_s) < SNAP_TOLERANCE_S;
      const at_s = isAtProposal ? proposal.start_s : player.time_s;
      return (stepId || proposal) && { kind: "starts", step: stepId ?? proposal.step, at_s };
    };
    player.editSession.applyDeferredEdit(buildEdit, () => {
      if (!this.isActive) return;
      this.acceptedConstraints.push(player.editSession.state.work.marks.at(-1));
      this.seekToProposal();
    });
  }

  /** Relabel the proposed segment with the previous step, or as idle if there is none. */
  reject() {
    const buildEdit = () => {
      const { proposal } = this;
      const previousSegment = this.listStartSegments().findLast(
        (segment) => segment.start_s < proposal?.start_s,
      );
      const step = previousSegment?.step ?? "idle";
      return proposal && { kind: "relabel", step, at_s: proposal.start_s };
    };
    this.player.editSession.applyDeferredEdit(buildEdit, () => this.seekToProposalIfActive());
  }

  getKeyActions() {
    if (!this.isActive) return {};
    return { enter: () => this.accept(), x: () => this.reject(), escape: () => this.exit() };
  }

  exit() {
    this.stop();
    this.player.render();
  }

  /** Return the prompt element, or null if there is no active proposal. */
  createPrompt() {
    const proposal = this.isActive && this.proposal;
    if (!proposal) return null;
    const startSegments = this.listStartSegments();
    const progress = `${startSegments.indexOf(proposal) + 1} of ${startSegments.length}`;
    const step = this.player.getStep(proposal.step);
    const createShortcutButton = (label, key, onclick) =>
      createButton([`${label} `, createElement("kbd", {}, key)], onclick);
    return createElement(
      "div.guide",
      { role: "status" },
      createElement("span.muted", {}, progress),
      createElement("strong", {}, createSwatch(step.colour), `Does “${step.name}” start here?`),
      createShortcutButton("Yes", "Enter", () => this.accept()),
      createShortcutButton("No new step", "X", () => this.reject()),
      createElement(
        "span.muted.truncate",
        {},
        "Or move the video first, or press another step's key.",
      ),
      createElement("span.spacer"),
      createShortcutButton("Leave", "Esc", () => this.exit()),
    );
  }
}
