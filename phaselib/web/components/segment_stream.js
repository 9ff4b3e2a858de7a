// Plays a transcoded recording: it fetches the segments around the playhead into a MediaSource.

import { sleep } from "./shared.js";

// In wall-clock seconds.
const BUFFER_AHEAD_S = 8;
const MAX_BUFFERED_SEGMENTS = 100;
const RETAINED_PAST_SEGMENTS = 20;
const RETRY_DELAY_S = 1;
const WAKE_EVENTS = ["timeupdate", "seeking", "ratechange", "pause", "play"];

export class SegmentStream {
  /**
   * Start streaming `source` into the video element of `surface`.
   *
   * `surface` provides the playhead, shows errors, and reloads if the server's redaction changes.
   */
  constructor(surface, source) {
    this.surface = surface;
    this.source = source;
    // By segment index. A segment that lacks frames serves only at this playback rate or more.
    this.minRates = new Map();
    this.controller = new AbortController();
    this.mediaSource = new (window.MediaSource ?? window.ManagedMediaSource)();
    const { video } = surface;
    const { signal } = this.controller;
    for (const type of WAKE_EVENTS) video.addEventListener(type, () => this.wake(), { signal });
    this.mediaSource.addEventListener("sourceopen", () => this.run(), { once: true, signal });
    video.src = URL.createObjectURL(this.mediaSource);
    signal.onabort = URL.revokeObjectURL.bind(URL, video.src);
  }

  close() {
    this.controller.abort();
    this.wake();
  }

  /** Resume the loop after the playhead or the playback rate has changed. */
  wake() {
    this.resolveWake?.();
  }

  waitForWake() {
    return new Promise((resolve) => {
      this.resolveWake = resolve;
    });
  }

  /** The playback rate, or 0 while paused, when every frame is needed. */
  get rate() {
    const { video } = this.surface;
    return video.paused ? 0 : Math.max(video.playbackRate, 1);
  }

  get playheadIndex() {
    const index = Math.floor(this.surface.time_s / this.source.segment_duration_s);
    return Math.min(index, this.lastIndex);
  }

  get lastIndex() {
    return (this.description?.segment_count ?? Infinity) - 1;
  }

  get lookaheadIndex() {
    const lookahead_s = BUFFER_AHEAD_S * Math.max(this.rate, 1);
    const segmentCount = Math.ceil(lookahead_s / this.source.segment_duration_s);
    return Math.min(this.playheadIndex + segmentCount, this.lastIndex);
  }

  async run() {
    while (!this.controller.signal.aborted) {
      const index = this.findMissingIndex();
      try {
        await (index === null ? this.waitForWake() : this.loadSegment(index));
      } catch {
        if (!this.controller.signal.aborted) await this.waitToRetry(index, "Reconnecting…", true);
      }
    }
  }

  findMissingIndex() {
    for (let index = this.playheadIndex; index <= this.lookaheadIndex; index++) {
      if (!this.hasSegment(index)) return index;
    }
    if (this.lookaheadIndex === this.lastIndex && this.mediaSource.readyState === "open") {
      this.mediaSource.endOfStream();
    }
    return null;
  }

  hasSegment(index) {
    if (!(this.minRates.get(index) <= this.rate)) return false;
    // The browser may have evicted it. The last segment can be too short for this test.
    const middle_s = (index + 0.5) * this.source.segment_duration_s;
    const { buffered } = this.surface.video;
    const containsMiddle = (_, rangeIndex) =>
      buffered.start(rangeIndex) <= middle_s && middle_s < buffered.end(rangeIndex);
    return index === this.lastIndex || Array.from(buffered, containsMiddle).includes(true);
  }

  async loadSegment(index) {
    const { surface } = this;
    const query = new URLSearchParams({ index, rate: this.rate, stream: surface.streamId });
    const { signal } = this.controller;
    const response = await fetch(`${this.source.video}&${query}`, { signal });
    if (!response.ok) {
      const message = response.status === 401 ? "You have been signed out." : await response.text();
      return this.waitToRetry(index, message, response.status === 503);
    }
    const content = await response.arrayBuffer();
    const description = JSON.parse(response.headers.get("X-Segment"));
    if (this.description && description.version !== this.description.version) {
      return surface.reload();
    }
    this.description = description;
    await this.appendSegment(Math.min(index, this.lastIndex), content);
    surface.setStatus("");
  }

  async waitToRetry(index, message, isTransient) {
    if (index <= this.playheadIndex + 1) this.surface.setStatus(message);
    await sleep(RETRY_DELAY_S);
    if (!isTransient || !this.surface.video.isConnected) await this.waitForWake();
  }

  async appendSegment(index, content) {
    const { has_audio, duration_s, min_rate } = this.description;
    if (!this.buffer) {
      const codecs = `avc1.640028${has_audio ? ",mp4a.40.2" : ""}`;
      this.buffer = this.mediaSource.addSourceBuffer(`video/mp4; codecs="${codecs}"`);
      this.mediaSource.duration = duration_s;
    }
    if (this.minRates.size > MAX_BUFFERED_SEGMENTS) await this.removeDistantSegments();
    const isReplacement = this.minRates.get(index) > min_rate;
    this.buffer.timestampOffset = index * this.source.segment_duration_s;
    await this.updateBuffer(() => this.buffer.appendBuffer(content));
    this.minRates.set(index, min_rate);
    // A paused video shows the replaced frame until the next seek.
    if (isReplacement && index === this.playheadIndex) this.surface.seek(this.surface.time_s);
  }

  async removeDistantSegments() {
    const firstIndex = this.playheadIndex - RETAINED_PAST_SEGMENTS;
    const stopIndex = this.lookaheadIndex + 1;
    const { segment_duration_s } = this.source;
    for (const index of this.minRates.keys()) {
      if (index < firstIndex || index >= stopIndex) this.minRates.delete(index);
    }
    if (firstIndex > 0) {
      await this.updateBuffer(() => this.buffer.remove(0, firstIndex * segment_duration_s));
    }
    if (stopIndex <= this.lastIndex) {
      await this.updateBuffer(() => this.buffer.remove(stopIndex * segment_duration_s, Infinity));
    }
  }

  updateBuffer(update) {
    return new Promise((resolve) => {
      this.buffer.onupdateend = resolve;
      update();
    });
  }
}
