// The case player: video, timeline bar and side panels. The playhead is client state, since every
// message to Streamlit reruns the page.

import { ClipSelector } from "./clip_selector.js";
import { CommentPanel } from "./comment.js";
import { EditSession } from "./edit_session.js";
import { FeedbackClient } from "./feedback_client.js";
import { FullscreenController } from "./fullscreen.js";
import { MaskPanel } from "./mask_panel.js";
import { RatingPanel } from "./rating.js";
import { ReviewTools } from "./review.js";
import {
  createButton,
  createElement,
  createSwatch,
  defineComponent,
  formatDuration,
  getOrCreateRoot,
  updateRenderKey,
} from "./shared.js";
import { SidePanel, TEXT_INPUTS } from "./side_panel.js";
import { StepList } from "./step_list.js";
import { TimelineBar } from "./timeline_bar.js";
import { TranscriptPanel } from "./transcript.js";
import { createSpeedSelect, PLAYBACK_RATES, SEEK_OFFSET_S, VideoSurface } from "./video_surface.js";

// Further than this into a step, "Previous step" seeks to the start of the current one.
const RESTART_THRESHOLD_S = 2;
const TRIM_TOLERANCE_S = 0.1;
const BOTTOM_MARGIN_PX = 6;
const PAGE_SELECTOR = "[data-testid=stMainBlockContainer]";

class Player {
  constructor(root) {
    this.root = root;
    this.surface = new VideoSurface(() => this.handleTimeUpdate(), { hasControls: true });
    this.statusLine = createElement("div.now.truncate");
    this.speedSelect = createSpeedSelect((rate) => this.surface.setPlaybackRate(rate));
    this.sidePanel = new SidePanel(this);
    this.surfaces = [this.surface];
    this.fullscreen = new FullscreenController(root, this);
    this.stepList = new StepList(this);
    this.timelineBar = new TimelineBar(this);
    this.maskPanel = new MaskPanel(this);
    this.clipSelector = new ClipSelector(this);
    this.footer = createElement("div.below.overlay");
    this.segments = [];
    this.feedback = new FeedbackClient(() => this.render());
    this.commentPanel = new CommentPanel(this);
    this.ratingPanel = new RatingPanel(this);
    root.append(
      createElement("div.top", {}, this.surface.element, this.sidePanel.element),
      this.footer,
    );
    this.surface.video.onratechange = () => {
      this.speedSelect.value = this.surface.video.playbackRate;
    };
    this.transcriptPanel = new TranscriptPanel(this);
    this.handleKeyDown = this.handleKeyDown.bind(this);
    this.resizeObserver = new ResizeObserver(() =>
      requestAnimationFrame(() => this.fitToViewport()),
    );
  }

  /** Give the video the viewport height that the page's header and the footer leave over. */
  fitToViewport() {
    const page = document.querySelector(PAGE_SELECTOR);
    const headerHeight = this.root.getBoundingClientRect().top - page.getBoundingClientRect().top;
    const reservedHeight = headerHeight + this.footer.offsetHeight + BOTTOM_MARGIN_PX;
    this.root.style.setProperty("--reserved-height", `${Math.round(reservedHeight)}px`);
  }

  get time_s() {
    return this.surface.time_s;
  }

  get timeline() {
    return this.editSession?.state.work.timeline;
  }

  /** Whether the timeline is the model's draft, which each new constraint decodes again. */
  get isDraftActive() {
    return this.data.status === "draft" && !this.editSession.state.work.cleared;
  }

  get duration_s() {
    return this.segments.at(-1)?.end_s ?? Infinity;
  }

  /** The index of the segment at the playhead. */
  get segmentIndex() {
    return this.findSegmentIndex(this.time_s);
  }

  getStep(stepId) {
    return this.data.steps.find((step) => step.id === stepId);
  }

  setData(data) {
    const previousData = this.data;
    this.data = data;
    this.surface.setSource(data.source);
    this.feedback.setState(data.feedback_url, data.feedback);
    if (data.procedure !== previousData?.procedure || !data.edit_session) this.editSession = null;
    if (this.editSession && data.edit_session.revision !== previousData.edit_session.revision) {
      this.editSession.syncRevision(data.edit_session);
    }
    if (!this.editSession && data.edit_session) {
      this.editSession = new EditSession(data.work_url, data.edit_session, () => this.render());
    }
    const hasModeChanged =
      data.status !== previousData?.status ||
      !previousData.edit_session ||
      data.presenting !== previousData.presenting;
    if (this.editSession && hasModeChanged) {
      const needsReview = data.status !== "confirmed" && !data.presenting;
      this.isEditing = data.is_editable && (this.editSession.state.unsaved || needsReview);
      // An analysis that finishes must not interrupt someone who is writing or rating.
      if (!["comments", "rate", "masks"].includes(this.activePanel)) {
        this.activePanel = data.status === "none" && this.isEditing ? "edit" : "steps";
      }
      this.reviewTools = new ReviewTools(this);
    }
    if (!previousData) this.selectInitialPanel();
    this.render();
    if (previousData?.start_s !== data.start_s) this.seek(data.start_s);
    if (!previousData) requestAnimationFrame(() => this.scrollToRequestedPanel());
  }

  /** Open on the panel that the URL asks for, or else on unread comments. */
  selectInitialPanel() {
    const { requested_comment, requested_panel } = this.data;
    const hasUnread = this.commentPanel.comments.some(({ is_unread }) => is_unread);
    if (requested_panel === "rate") this.activePanel = "rate";
    else if (requested_comment || hasUnread) this.activePanel = "comments";
  }

  scrollToRequestedPanel() {
    if (this.data.requested_panel) this.sidePanel.scrollTo(".ratings > *");
    const commentId = Number(this.data.requested_comment);
    this.sidePanel.scrollTo(".thread", ({ commentIds }) => commentIds.includes(commentId));
  }

  findFirstSegment(stepId) {
    return this.segments.find((segment) => segment.step === stepId && !this.isBeforeTrim(segment));
  }

  /** Play from `start_s`, and pause at `end_s`. */
  playSpan(start_s, end_s) {
    this.seek(start_s + SEEK_OFFSET_S);
    this.pauseAt_s = end_s;
    this.surface.play();
  }

  togglePlayback() {
    this.surface.togglePlayback();
  }

  pause() {
    this.surface.pause();
  }

  /** Show an instruction under the timeline, or remove it if `text` is empty. */
  setPrompt(text) {
    this.prompt = text;
    this.render();
  }

  render() {
    this.segments = (this.timeline?.segments ?? []).map((segment) => ({
      ...this.getStep(segment.step),
      ...segment,
    }));
    this.root.classList.toggle("video-only", !this.editSession && !this.feedback.state);
    if (this.editSession) this.reviewTools.render();
    this.surface.showsTextRegions = this.activePanel === "masks";
    this.sidePanel.render();
    this.renderFooter();
    this.statusKey = null;
    this.surface.handleTimeUpdate();
  }

  /** Return the available side panels by name, in tab order. */
  getPanels() {
    const { is_editable, status, transcript } = this.data;
    const panels = {};
    if (this.editSession) panels.steps = { label: "Steps", render: () => this.stepList.render() };
    if (this.editSession && is_editable) {
      const label = status === "none" || this.editSession.state.work.cleared ? "Label" : "Correct";
      panels.edit = { label, render: () => this.reviewTools.palette };
    }
    if (this.editSession && transcript.length) {
      panels.transcript = { label: "Transcript", render: () => this.transcriptPanel.render() };
    }
    if (this.feedback.state) {
      const label = `Comments (${this.commentPanel.comments.length})`;
      panels.comments = { label, render: () => this.commentPanel.render() };
      panels.rate = { label: "Rate", render: () => this.ratingPanel.render() };
    }
    if (this.activePanel === "masks" && this.data.text_masks) {
      panels.masks = { label: "Masks", render: () => this.maskPanel.render() };
    }
    return panels;
  }

  openPanel(name) {
    this.activePanel = name;
    this.isEditing ||= name === "edit";
    this.render();
  }

  isBeforeTrim(segment) {
    return segment.end_s <= this.data.trim?.start_s;
  }

  startComment(isRequest = false) {
    this.surface.pause();
    this.commentPanel.openComposer({ at_s: this.time_s }, isRequest);
  }

  renderFooter() {
    const message = this.prompt || this.editSession?.message;
    const prompt = message
      ? createElement("div.message", { role: "status" }, message)
      : this.clipSelector.createPrompt();
    if (!this.editSession) {
      const buttons = [this.createFeedbackButtons(), this.createMasksButton()].flat();
      this.footer.replaceChildren(createElement("div.controls", {}, buttons), prompt ?? "");
      return;
    }
    this.footer.replaceChildren(
      this.createControls(),
      this.timelineBar.render(),
      prompt ?? this.reviewTools.guidedReview.createPrompt() ?? this.timelineBar.createLegend(),
      this.reviewTools.toolbar,
    );
  }

  createMasksButton() {
    const { source, text_masks } = this.data;
    if (!source.video || !text_masks) return null;
    const label = `Masks (${source.redaction.boxes.length + source.redaction.text_regions.length})`;
    return createButton(label, () => this.openPanel("masks"), { className: "wide-only" });
  }

  createFeedbackButtons() {
    const { state } = this.feedback;
    if (!state) return [];
    const hasSpanToPlay = (rubric) =>
      this.data.source.video && this.findFirstSegment(rubric.before_step);
    return [
      this.data.is_editable && createButton("Ask for review", () => this.startComment(true)),
      createButton("Comment", () => this.startComment()),
      ...state.rubrics
        .filter(hasSpanToPlay)
        .slice(0, 1)
        .map((rubric) => createButton(rubric.name, () => this.ratingPanel.openRubric(rubric))),
    ];
  }

  createControls() {
    const { source, presenting, is_editable } = this.data;
    const isPresentingVideo = source.video && presenting;
    const createToolButton = (label, onclick) =>
      createButton(label, onclick, { className: "wide-only windowed-only" });
    const openTrimDialog = () => this.emitAction({ kind: "trim", at_s: this.time_s });
    return createElement(
      "div.controls",
      {},
      isPresentingVideo && createButton("Play / pause", () => this.surface.togglePlayback()),
      createButton("‹ Previous step", () => this.selectPrevious()),
      createButton("Next step ›", () => this.selectNext()),
      this.speedSelect,
      this.statusLine,
      createElement("span.spacer"),
      this.createFeedbackButtons(),
      source.video && createToolButton("Clip", () => this.clipSelector.open()),
      source.video && !presenting && is_editable && createToolButton("Trim", openTrimDialog),
      this.createMasksButton(),
      isPresentingVideo && this.fullscreen.createButtons(),
    );
  }

  findSegmentIndex(time_s) {
    const index = this.segments.findLastIndex((segment) => segment.start_s <= time_s);
    return Math.max(index, 0);
  }

  /** Move the playhead. Text and highlights update only when the second or the segment changes. */
  handleTimeUpdate() {
    this.clampToTrim();
    if (this.time_s >= this.pauseAt_s) {
      this.pauseAt_s = undefined;
      this.surface.pause();
    }
    if (!this.editSession || !this.segments.length) return;
    const { segments, duration_s, segmentIndex } = this;
    const time_s = Math.min(this.time_s, duration_s);
    this.timelineBar.movePlayhead(time_s);
    const statusKey = `${Math.floor(time_s)} ${segmentIndex}`;
    if (statusKey === this.statusKey) return;
    this.statusKey = statusKey;
    this.statusLine.replaceChildren(
      createElement(
        "span.time",
        {},
        `${formatDuration(Math.floor(time_s))} / ${formatDuration(duration_s)}`,
      ),
      createSwatch(segments[segmentIndex].colour),
      createElement("strong", {}, segments[segmentIndex].name),
      createElement("span.remark", {}, this.timelineBar.getWarning(time_s)),
    );
    this.reviewTools.updateCutOffCheckbox();
    this.transcriptPanel.highlightUtterance(time_s);
    this.stepList.highlightRow(segmentIndex);
  }

  seek(time_s) {
    this.pauseAt_s = undefined;
    this.surface.seek(Math.max(Math.min(time_s, this.duration_s), this.data.trim?.start_s ?? 0));
  }

  /** Seek back into the trimmed range, which the native video controls do not enforce. */
  clampToTrim() {
    const { trim } = this.data;
    if (trim && this.time_s < trim.start_s - TRIM_TOLERANCE_S) this.surface.seek(trim.start_s);
    if (trim && this.time_s > trim.end_s + TRIM_TOLERANCE_S) {
      this.surface.pause();
      this.surface.seek(trim.end_s);
    }
  }

  listStepStartTimes() {
    return this.segments.filter(({ step }) => step !== "idle").map(({ start_s }) => start_s);
  }

  selectNext() {
    const target_s = this.listStepStartTimes().find((start_s) => start_s > this.time_s);
    if (target_s !== undefined) this.seek(target_s + SEEK_OFFSET_S);
  }

  selectPrevious() {
    const limit_s = this.time_s - RESTART_THRESHOLD_S;
    const target_s = this.listStepStartTimes().findLast((start_s) => start_s < limit_s) ?? 0;
    this.seek(target_s + SEEK_OFFSET_S);
  }

  /** Select the next faster (`direction` 1) or slower (-1) playback rate, if there is one. */
  changePlaybackRate(direction) {
    const currentRate = this.surface.video.playbackRate;
    const nextRate =
      direction > 0
        ? PLAYBACK_RATES.find((rate) => rate > currentRate)
        : PLAYBACK_RATES.findLast((rate) => rate < currentRate);
    this.surface.setPlaybackRate(nextRate ?? currentRate);
  }

  /** Return whether a keyboard `event` belongs to an input, another control or a dialog. */
  shouldIgnoreKey(event) {
    const target = event.composedPath()[0];
    const isInPlayer = this.root.contains(target);
    const isTyping = isInPlayer
      ? target.matches(TEXT_INPUTS) ||
        (event.key === "Enter" && target.matches(".ratings *, .thread *"))
      : target.closest?.("input:not([type=checkbox]), textarea, select, [role=listbox]");
    const activatesOtherControl =
      [" ", "Enter"].includes(event.key) && !isInPlayer && target.closest?.("button, a, input");
    return Boolean(
      isTyping || activatesOtherControl || event.altKey || document.querySelector("[role=dialog]"),
    );
  }

  /** Return the handler for a keyboard `event`, or a falsy value if the key is unbound. */
  getKeyAction(event) {
    if (event.ctrlKey || event.metaKey) return;
    return {
      " ": () => this.surface.togglePlayback(),
      n: () => this.selectNext(),
      p: () => this.selectPrevious(),
      c: this.feedback.state && (() => this.startComment()),
      escape: () => this.maskPanel.cancelSelection(),
      arrowright: () => this.seek(this.time_s + 5),
      arrowleft: () => this.seek(this.time_s - 5),
      ".": () => this.seek(this.time_s + 0.2),
      ",": () => this.seek(this.time_s - 0.2),
      "+": () => this.changePlaybackRate(1),
      "=": () => this.changePlaybackRate(1),
      "-": () => this.changePlaybackRate(-1),
    }[event.key.toLowerCase()];
  }

  handleKeyDown(event) {
    if (this.shouldIgnoreKey(event)) return;
    const editAction = this.editSession && this.isEditing && this.reviewTools.getKeyAction(event);
    const action = editAction || this.getKeyAction(event);
    if (!action) return;
    event.preventDefault();
    if (event.key !== "Escape") event.stopPropagation();
    action();
  }
}

function renderPlayer({ parentElement, data, setTriggerValue }) {
  const root = getOrCreateRoot(parentElement);
  root.player ??= new Player(root);
  const { player } = root;
  player.emitAction = (action) => setTriggerValue("action", action);
  if (updateRenderKey(root, data)) player.setData(data);
  document.addEventListener("keydown", player.handleKeyDown, true);
  player.fitToViewport();
  player.resizeObserver.observe(player.footer);
  player.resizeObserver.observe(document.querySelector(PAGE_SELECTOR));
  return () => {
    document.removeEventListener("keydown", player.handleKeyDown, true);
    player.resizeObserver.disconnect();
  };
}

export default defineComponent(renderPlayer);
