// The video element of every player, with its overlays. The server has already applied redaction.

import { DrawingLayer } from "./drawing.js";
import { SegmentStream } from "./segment_stream.js";
import { clamp, createElement, updateRenderKey } from "./shared.js";

export const PLAYBACK_RATES = [0.5, 1, 1.5, 2, 4, 8];
// Added to a seek target. Browsers round a seek down, which would land in the previous segment.
export const SEEK_OFFSET_S = 0.01;
// As a fraction of the frame's width and height.
const MIN_BOX_SIZE = 0.005;

export function containsTime(span, time_s) {
  return span.start_s <= time_s && time_s < span.end_s;
}

export function createSpeedSelect(onRateChange) {
  const options = PLAYBACK_RATES.map((rate) =>
    createElement("option", { value: rate, selected: rate === 1 }, `${rate}×`),
  );
  const onchange = (event) => onRateChange(Number(event.target.value));
  return createElement("select.speed", { aria: { label: "Speed" }, onchange }, options);
}

export class VideoSurface {
  /** Create a surface that calls `onTimeUpdate` whenever `time_s` may have changed. */
  constructor(onTimeUpdate, { hasControls = false } = {}) {
    this.onTimeUpdate = onTimeUpdate;
    this.requestedTime_s = 0;
    this.hasControls = hasControls;
    this.streamId = Math.random().toString(36).slice(2);
    this.video = createElement("video", {
      preload: "auto",
      playsInline: true,
      disableRemotePlayback: true,
    });
    this.drawing = new DrawingLayer((event) => this.getPointerPosition(event));
    this.outlineLayer = createElement("div");
    this.frameLayer = createElement("div.picture", {}, this.outlineLayer, this.drawing.element);
    this.blankOverlay = createElement("div.blank", { hidden: true }, "Outside the operating field");
    this.placeholder = createElement("div.placeholder");
    this.statusLabel = createElement("div.stream-status", { role: "status" });
    this.captionLabel = createElement("div.audience-caption");
    this.element = createElement(
      "div.screen",
      {},
      this.video,
      this.frameLayer,
      this.blankOverlay,
      this.placeholder,
      this.captionLabel,
      this.statusLabel,
    );

    const { video } = this;
    video.setAttribute("controlslist", "nodownload noremoteplayback");
    video.ontimeupdate = video.onseeked = () => this.handleTimeUpdate();
    video.onseeking = video.onplay = () => {
      this.setDrawing(false);
      this.runAnimationLoop();
    };
    video.onloadedmetadata = () => {
      this.hasMetadata = true;
      this.seek(this.requestedTime_s);
    };
    video.onloadeddata = video.onresize = () => {
      this.frameLayer.style.setProperty("--aspect", video.videoWidth / video.videoHeight);
    };
    video.onerror = () => this.setPlaceholder("This browser could not play the video.");
    this.firstFrameLoaded = new Promise((resolve) => {
      video.oncanplay = resolve;
    });
  }

  /** The playback position. Before the metadata loads, `currentTime` is 0 despite any seek. */
  get time_s() {
    return this.hasMetadata ? this.video.currentTime : this.requestedTime_s;
  }

  /** Load `source`. Another version of the same case continues at the playhead. */
  setSource(source) {
    const previousSource = this.source;
    this.source = source;
    if (previousSource?.video !== source.video) this.reload(previousSource?.case === source.case);
    if (!source.video) this.setPlaceholder(source.placeholder);
    this.updateControls();
  }

  reload(keepsPlaying = true) {
    const { video, source } = this;
    const wasPlaying = !video.paused;
    this.requestedTime_s = this.time_s;
    this.hasMetadata = false;
    this.stream?.close();
    this.stream = source.segment_duration_s ? new SegmentStream(this, source) : null;
    if (!source.video) {
      video.removeAttribute("src");
      video.load();
    } else if (!this.stream) {
      video.src = source.video;
    }
    this.setPlaceholder("");
    this.setStatus("");
    this.setDrawing(false);
    if (source.video && wasPlaying && keepsPlaying) this.play();
  }

  /** Hide the browser's controls in a player's own full-screen mode, which has others. */
  updateControls() {
    const { video } = this;
    video.controls = this.hasControls && !this.element.closest(":fullscreen");
    video.onclick = this.hasControls && !video.controls ? () => this.togglePlayback() : null;
  }

  setDrawing(isActive) {
    const { videoWidth, videoHeight } = this.video;
    if (isActive && videoWidth) this.drawing.activate(videoWidth / videoHeight);
    else this.drawing.deactivate();
  }

  setStatus(text) {
    this.statusLabel.textContent = text;
  }

  setCaption(text) {
    this.captionLabel.textContent = text;
  }

  /** Show `text` instead of the video, or show the video if `text` is empty. */
  setPlaceholder(text) {
    this.placeholder.textContent = text;
    this.placeholder.hidden = !text;
    this.video.hidden = this.frameLayer.hidden = Boolean(text);
  }

  seek(time_s) {
    this.requestedTime_s = Math.max(time_s, 0);
    if (this.hasMetadata) this.video.currentTime = this.requestedTime_s;
    this.stream?.wake();
    this.handleTimeUpdate();
  }

  play() {
    this.video.play().catch(() => {});
  }

  pause() {
    this.video.pause();
  }

  togglePlayback() {
    if (this.video.paused) this.play();
    else this.pause();
  }

  setPlaybackRate(rate) {
    this.video.playbackRate = this.video.defaultPlaybackRate = rate;
  }

  /** Call `handleTimeUpdate` on every animation frame until playback stops. */
  runAnimationLoop() {
    cancelAnimationFrame(this.animationFrameId);
    this.handleTimeUpdate();
    if (!this.video.paused && this.element.isConnected) {
      this.animationFrameId = requestAnimationFrame(() => this.runAnimationLoop());
    }
  }

  handleTimeUpdate() {
    const { redaction, is_redacted: isRedacted } = this.source;
    const isCurrent = (span) => containsTime(span, this.time_s);
    this.blankOverlay.hidden = !(isRedacted && redaction.blanks.some(isCurrent));
    const textRegions = this.showsTextRegions ? redaction.text_regions.filter(isCurrent) : [];
    const boxes = isRedacted ? [] : [...redaction.boxes, ...textRegions.map(({ box }) => box)];
    if (updateRenderKey(this, boxes)) {
      this.outlineLayer.replaceChildren(
        ...boxes.map((box) => createElement("div.mask", { style: getBoxStyle(box) })),
      );
    }
    this.onTimeUpdate();
  }

  /**
   * Let the user drag a box over the video, and call `onSelect` with its edges as fractions of the
   * frame. Pass null to disable selection.
   */
  setBoxSelectionHandler(onSelect) {
    this.element.classList.toggle("drawing", Boolean(onSelect));
    this.element.onpointerdown = onSelect && ((event) => this.startBoxSelection(event, onSelect));
  }

  startBoxSelection(downEvent, onSelect) {
    const { element } = this;
    const preview = this.frameLayer.appendChild(createElement("div.mask"));
    const getBox = (event) => {
      const [startX, startY] = this.getPointerPosition(downEvent);
      const [endX, endY] = this.getPointerPosition(event);
      return {
        left: Math.min(startX, endX),
        top: Math.min(startY, endY),
        right: Math.max(startX, endX),
        bottom: Math.max(startY, endY),
      };
    };
    element.setPointerCapture(downEvent.pointerId);
    element.onpointermove = (event) => Object.assign(preview.style, getBoxStyle(getBox(event)));
    element.onpointerup = (event) => {
      const box = getBox(event);
      element.onpointermove = element.onpointerup = null;
      preview.remove();
      if (box.right - box.left > MIN_BOX_SIZE && box.bottom - box.top > MIN_BOX_SIZE) onSelect(box);
    };
  }

  /** Return the position of a pointer `event` as [x, y], in fractions of the frame. */
  getPointerPosition(event) {
    const bounds = this.frameLayer.getBoundingClientRect();
    return [
      clamp((event.clientX - bounds.left) / bounds.width, 0, 1),
      clamp((event.clientY - bounds.top) / bounds.height, 0, 1),
    ];
  }
}

/** Return the CSS `inset` of `box`, whose edges are fractions of the frame. */
function getBoxStyle(box) {
  const insets = [box.top, 1 - box.right, 1 - box.bottom, box.left];
  return { inset: insets.map((fraction) => `${100 * fraction}%`).join(" ") };
}
