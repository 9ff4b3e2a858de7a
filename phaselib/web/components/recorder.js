// Uploads a camera's video while it is recorded, and posts sampled frames for live prediction.

import { clamp, createElement, fetchJson, sleep, warnBeforeUnload } from "./shared.js";

const FRAME_INTERVAL_S = 0.4;
const FRAME_TIMEOUT_S = 120;
const MAX_FRAME_SIZE_PX = 640;
const CHUNK_DURATION_MS = 1000;
const MAX_CHUNKS_PER_REQUEST = 10;
// In order of preference.
const MIME_TYPES = ["video/webm;codecs=h264", "video/webm;codecs=vp8", "video/mp4"];
const SIGN_IN_DIALOG_STYLE = {
  width: "100vw",
  height: "100vh",
  maxWidth: "none",
  maxHeight: "none",
  border: 0,
  padding: "30vh 20vw",
  boxSizing: "border-box",
  font: "1.2rem/1.5 system-ui",
};

export class Recorder {
  /** Create a recorder of `stream`, which `video` plays. `onChange` signals each state change. */
  constructor(stream, video, data, onChange) {
    this.stream = stream;
    this.video = video;
    this.data = data;
    this.onChange = onChange;
    // "starting", "recording", "saving" or "ended".
    this.state = "starting";
    this.pendingChunks = [];
    // The number of bytes that the server has stored.
    this.offset = 0;
    this.sendEndBeacon = () => navigator.sendBeacon(`${this.url}/end`);
    this.requestWakeLock = this.requestWakeLock.bind(this);
  }

  get elapsed_s() {
    return (performance.now() - this.startTime_ms) / 1000;
  }

  async start() {
    const mimeType = selectMimeType(this.stream);
    const container = mimeType.includes("webm") ? "webm" : "mp4";
    const query = new URLSearchParams({ ...this.data.query, kind: container });
    const response = await fetchJson("POST", `${this.data.url}?${query}`);
    if (!response?.url) {
      this.finish({
        errorMessage: response?.error ?? "phaselib does not answer, so nothing is recorded.",
      });
      return;
    }
    this.uploadId = response.id;
    this.url = response.url;
    this.startMediaRecorder(mimeType);
    this.startTime_ms = performance.now();
    addEventListener("beforeunload", warnBeforeUnload);
    addEventListener("pagehide", this.sendEndBeacon);
    // The browser releases the wake lock whenever the tab is hidden.
    document.addEventListener("visibilitychange", this.requestWakeLock);
    this.requestWakeLock();
    this.setState("recording");
    this.sendFrames();
    this.sendChunks();
  }

  startMediaRecorder(mimeType) {
    const [videoTrack] = this.stream.getVideoTracks();
    const { width, height } = videoTrack.getSettings();
    this.media = new MediaRecorder(this.stream, {
      mimeType,
      videoBitsPerSecond: clamp(4 * width * height, 1e6, 1e7),
      videoKeyFrameIntervalDuration: 1000,
    });
    this.media.ondataavailable = ({ data: chunk }) => {
      this.headerChunk ??= chunk;
      this.pendingChunks.push(chunk);
      if (this.elapsed_s > this.data.longest_s) this.stop();
    };
    this.media.onerror = ({ error }) =>
      this.stop(
        `The browser's video encoder failed, so the recording ends here. ${error?.message ?? ""}`,
      );
    this.media.onstop = () => this.setState("saving");
    videoTrack.onended = () => this.stop("The camera was disconnected.");
    this.media.start(CHUNK_DURATION_MS);
  }

  requestWakeLock() {
    if (document.hidden) return;
    navigator.wakeLock
      ?.request()
      .then((wakeLock) => {
        this.wakeLock = wakeLock;
      })
      .catch(() => {});
  }

  setState(state) {
    if (this.state !== "ended") this.state = state;
    this.onChange();
  }

  /** Stop encoding. Pending chunks are still uploaded. Only the first `errorMessage` is kept. */
  stop(errorMessage) {
    this.errorMessage ??= errorMessage;
    if (this.media?.state === "recording") this.media.stop();
  }

  /** Enter the "ended" state, and release the listeners and the wake lock. */
  finish({ errorMessage, caseId } = {}) {
    this.stop(errorMessage);
    this.caseId = caseId;
    if (!this.unsentVideoUrl) removeEventListener("beforeunload", warnBeforeUnload);
    document.removeEventListener("visibilitychange", this.requestWakeLock);
    removeEventListener("pagehide", this.sendEndBeacon);
    this.wakeLock?.release();
    this.setState("ended");
  }

  /** Upload chunks until the recording ends. Each stays pending until the server has stored it. */
  async sendChunks() {
    while (this.state === "recording" || this.pendingChunks.length) {
      if (!this.pendingChunks.length) {
        await sleep(0.2);
        continue;
      }
      const chunks = this.pendingChunks.slice(0, MAX_CHUNKS_PER_REQUEST);
      const url = `${this.url}?offset=${this.offset}`;
      const response = await this.sendUntilAccepted("PUT", url, new Blob(chunks));
      if (response.ended) return this.offerUnsentVideo();
      this.offset = response.offset;
      this.pendingChunks.splice(0, chunks.length);
    }
    const { case: caseId } = await this.sendUntilAccepted("POST", `${this.url}/end`);
    this.finish({ caseId });
  }

  /** Retry a request every second until it succeeds, and return the response body. */
  async sendUntilAccepted(method, url, body) {
    while (true) {
      const response = await fetchJson(method, url, body);
      this.uploadError = getUploadError(response);
      this.setSignInDialogOpen(response ? response.signed_out : this.signInDialog?.open);
      if (!this.uploadError) return response;
      this.onChange();
      await sleep(1);
    }
  }

  /** Open or close a modal that covers the page, which must not be readable after a sign-out. */
  setSignInDialogOpen(isOpen) {
    if (!isOpen) {
      this.signInDialog?.close();
      return;
    }
    const onclose = () => this.uploadError && this.signInDialog.showModal();
    this.signInDialog ??= document.body.appendChild(
      createElement(
        "dialog",
        { style: SIGN_IN_DIALOG_STYLE, onclose },
        createElement(
          "p",
          { role: "alert" },
          "You have been signed out. Keep this tab open: it holds the recording, and sends it once you have signed in again.",
        ),
        createElement("a", { href: "/login", target: "_blank" }, "Sign in, in a new tab"),
      ),
    );
    if (!this.signInDialog.open) this.signInDialog.showModal();
  }

  /** End the recording, and make the pending chunks downloadable at `unsentVideoUrl`. */
  async offerUnsentVideo() {
    this.stop("Its case was deleted or changed meanwhile, so the recording cannot go on.");
    while (this.state === "recording") await sleep(0.1);
    // Later chunks are playable only after the container header in the first chunk.
    const chunks = this.offset ? [this.headerChunk, ...this.pendingChunks] : this.pendingChunks;
    this.unsentVideoUrl = URL.createObjectURL(new Blob(chunks, { type: this.headerChunk.type }));
    this.finish();
  }

  /** Post frames while recording. One request is in flight at a time, so no backlog builds up. */
  async sendFrames() {
    const canvas = createElement("canvas");
    while (this.state === "recording") {
      const captureTime_s = this.elapsed_s;
      if (this.video.videoWidth) {
        const url = `${this.url}/picture?t=${captureTime_s}`;
        const jpeg = captureJpeg(this.video, canvas);
        const response = await fetchJson("POST", url, jpeg, FRAME_TIMEOUT_S);
        if (response && !response.busy && !response.signed_out) {
          this.status = { ...response, captureTime_s };
          this.onChange();
          // benchmarks/live.py measures latency from this event.
          const detail = { taken_s: captureTime_s, shown_s: this.elapsed_s, step: response.step };
          dispatchEvent(new CustomEvent("phaselib-label", { detail }));
        }
        if (response?.error) await sleep(10);
      }
      await sleep(Math.max(captureTime_s + FRAME_INTERVAL_S - this.elapsed_s, 0));
    }
  }
}

/** Return the first supported type in `MIME_TYPES`, with an audio codec if `stream` has audio. */
function selectMimeType(stream) {
  const hasAudio = stream.getAudioTracks().length > 0;
  const candidates = MIME_TYPES.map(
    (type) => type + (hasAudio && type.includes("=") ? ",opus" : ""),
  );
  return candidates.find(MediaRecorder.isTypeSupported);
}

/** Return the error message for `response`, or undefined if the request succeeded. */
function getUploadError(response) {
  if (!response) return "phaselib does not answer.";
  return response.signed_out ? "The sign-in has ended." : response.error;
}

/** Return the current frame of `video` as JPEG bytes, downscaled on `canvas`. */
function captureJpeg(video, canvas) {
  const { videoWidth, videoHeight } = video;
  const scale = Math.min(MAX_FRAME_SIZE_PX / Math.max(videoWidth, videoHeight), 1);
  Object.assign(canvas, { width: videoWidth * scale, height: videoHeight * scale });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(video, 0, 0, canvas.width, canvas.height);
  // Unlike `toBlob`, `toDataURL` does not wait for idle time, which a busy page may not have.
  const base64 = canvas.toDataURL("image/jpeg", 0.9).split(",")[1];
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}
