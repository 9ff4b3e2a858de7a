// The Live page: camera selection, recording controls and the predicted step.

import { Recorder } from "./recorder.js";
import {
  createButton,
  createCaseLink,
  createElement,
  createSegmentBlock,
  createSwatch,
  defineComponent,
  formatDuration,
  formatProbability,
  getOrCreateRoot,
  warnBeforeUnload,
} from "./shared.js";

const NO_AUDIO_DEVICE_ID = "none";
const MAX_STATUS_AGE_S = 5;
const CAMERA_RELEASE_DELAY_MS = 500;
const MEDIA_ERROR_MESSAGES = {
  NotAllowedError:
    "The browser was not allowed to use the camera or the microphone. Allow it beside the address, and try again.",
  NotFoundError: "No camera was found. Connect the camera or the capture card, and try again.",
  NotReadableError: "Another program is using the camera. Close it, and try again.",
};

// Stored on `window`, so that the camera and the recording continue while other pages are open.
window.phaselibLive ??= {
  video: createElement("video", { muted: true, playsInline: true }),
  devices: [],
  selectedDeviceIds: {}, // by device kind: "videoinput" or "audioinput"
  render() {},
};
const liveState = window.phaselibLive;
// A video pauses when it is removed from the DOM, but the recorder reads its frames from this one.
liveState.video.onpause = () => liveState.stream && liveState.video.play().catch(() => {});

function stopCamera() {
  for (const track of liveState.stream?.getTracks() ?? []) track.stop();
  liveState.stream = liveState.video.srcObject = null;
}

function makeDeviceConstraint(deviceId) {
  return deviceId ? { deviceId: { exact: deviceId } } : {};
}

async function startCamera() {
  stopCamera();
  liveState.recorder = null;
  try {
    const devices = await navigator.mediaDevices.enumerateDevices();
    const hasMicrophone = devices.some((device) => device.kind === "audioinput");
    const { videoinput: cameraId, audioinput: microphoneId } = liveState.selectedDeviceIds;
    liveState.stream = liveState.video.srcObject = await navigator.mediaDevices.getUserMedia({
      video: {
        ...makeDeviceConstraint(cameraId),
        width: { ideal: 1920 },
        height: { ideal: 1080 },
        frameRate: { ideal: 30 },
      },
      audio:
        hasMicrophone && microphoneId !== NO_AUDIO_DEVICE_ID && makeDeviceConstraint(microphoneId),
    });
    // Device labels are available only after permission is granted.
    liveState.devices = await navigator.mediaDevices.enumerateDevices();
    liveState.errorMessage = "";
  } catch (error) {
    liveState.selectedDeviceIds = {};
    liveState.errorMessage = navigator.mediaDevices
      ? (MEDIA_ERROR_MESSAGES[error.name] ?? error.message)
      : "Browsers give the camera only to pages on HTTPS.";
  }
  liveState.render();
}

/** Return a labeled select of the devices of `kind`, with the device of `track` selected. */
function createDeviceSelect(kind, label, track) {
  const selectedId = track?.getSettings().deviceId ?? NO_AUDIO_DEVICE_ID;
  const devices = liveState.devices.filter((device) => device.kind === kind);
  if (kind === "audioinput") devices.push({ deviceId: NO_AUDIO_DEVICE_ID, label: "No sound" });
  const options = devices.map((device) =>
    createElement(
      "option",
      { value: device.deviceId, selected: device.deviceId === selectedId },
      device.label,
    ),
  );
  const onchange = ({ target }) => {
    liveState.selectedDeviceIds[kind] = target.value;
    startCamera();
  };
  return createElement(
    "label",
    {},
    createElement("span.muted", {}, label),
    createElement("select", { onchange }, options),
  );
}

function startRecording(data) {
  const recorder = new Recorder(liveState.stream, liveState.video, data, () => {
    if (recorder.state === "ended") stopCamera();
    liveState.render();
  });
  liveState.recorder = recorder;
  recorder.start();
  liveState.render();
}

function createCameraControls(stream) {
  if (!stream) {
    return [
      createElement(
        "p",
        {},
        "Record an operation from a camera or a capture card, and follow its steps as they happen.",
      ),
      createElement("button.primary", { onclick: startCamera }, "Turn the camera on"),
    ];
  }
  return [
    createDeviceSelect("videoinput", "Camera or capture card", stream.getVideoTracks()[0]),
    createDeviceSelect("audioinput", "Microphone", stream.getAudioTracks()[0]),
    createElement(
      "button.primary",
      { onclick: () => startRecording(liveState.component.data) },
      "Start recording",
    ),
    createButton("Turn the camera off", () => {
      stopCamera();
      liveState.render();
    }),
  ];
}

/** Return the sidebar's children between recordings: the last result and the camera controls. */
function createSetupPanel(component) {
  const { recorder, stream } = liveState;
  const errorMessage = liveState.errorMessage || recorder?.errorMessage;
  return [
    recorder?.caseId &&
      createElement(
        "p.saved",
        {},
        "Saved as a case, which is now analysed in full. ",
        createCaseLink(component, recorder.caseId, null, "Open it"),
      ),
    errorMessage && createElement("p.error", { role: "alert" }, errorMessage),
    recorder?.unsentVideoUrl &&
      createElement(
        "a",
        {
          href: recorder.unsentVideoUrl,
          download: "Rest of the recording",
          onclick: () => removeEventListener("beforeunload", warnBeforeUnload),
        },
        "Save the video that was not sent",
      ),
    ...createCameraControls(stream),
    createElement(
      "p.muted",
      {},
      "Live steps are a model's guess, for teaching and never for clinical decisions.",
    ),
  ];
}

/** Return the reason why a recorder has no current step to display, or null if it has one. */
function getWaitingMessage({ status, data, elapsed_s }) {
  const startupMessage = "Recording. The model takes a few seconds to start.";
  if (!status) return startupMessage;
  if (status.error) return `Recording, but without steps. ${status.error}`;
  if (elapsed_s - status.captureTime_s > MAX_STATUS_AGE_S) {
    return "Recording. Waiting for the next step to be read.";
  }
  if (!status.step) return "Waiting for the operating field to come into view.";
  // After a change of procedure, `status` may still refer to the previous procedure's steps.
  const stepIds = [status.step, ...status.next_steps.map(([stepId]) => stepId)];
  return stepIds.every((stepId) => data.steps[stepId]) ? null : startupMessage;
}

function createNextStepRow(step, probability) {
  return createElement(
    "div.next",
    {},
    createElement("span", {}, createSwatch(step.colour), step.name),
    createElement("span.muted", {}, formatProbability(probability)),
  );
}

/** Return the sidebar's children during a recording: the current step and the likely next ones. */
function createStatusPanel(recorder) {
  const waitingMessage = getWaitingMessage(recorder);
  if (waitingMessage) return [createElement("p.muted", {}, waitingMessage)];
  const { status, data } = recorder;
  const { name, colour: color } = data.steps[status.step];
  const { in_step_s: stepElapsed_s, reference_s: referenceDuration_s } = status;
  const gaugeWidth = `${Math.min((50 * stepElapsed_s) / referenceDuration_s, 100)}%`;
  const nextStepRows = status.next_steps.map(([stepId, probability]) =>
    createNextStepRow(data.steps[stepId], probability),
  );
  return [
    createElement("div.now", {}, createSwatch(color), name),
    createElement(
      "div",
      {},
      createElement("span.time", {}, formatDuration(stepElapsed_s)),
      referenceDuration_s &&
        createElement(
          "span.reference-duration",
          {},
          ` usually ${formatDuration(referenceDuration_s)}`,
        ),
    ),
    referenceDuration_s &&
      createElement(
        "div.gauge",
        {},
        createElement("div", { style: { width: gaugeWidth, background: color } }),
      ),
    !status.in_view && createElement("p.muted", {}, "The operating field is not in view."),
    ...status.notices.map((text) => createElement("p.notice", {}, text)),
    nextStepRows.length > 0 &&
      createElement("div", {}, createElement("div.muted", {}, "Usually next"), nextStepRows),
    createElement("p.muted", {}, `Compared with: ${data.reference}`),
  ];
}

/** Append the page's layout to `root`, and return the elements that are updated later. */
function appendLayout(root) {
  const sidebar = createElement("div.side");
  const stateLabel = createElement("span");
  const timelineBar = createElement("div.mini");
  const stopButton = createElement(
    "button.stop",
    { onclick: () => liveState.recorder.stop() },
    "Stop and save",
  );
  const footer = createElement("div.below", {}, stateLabel, timelineBar, stopButton);
  const preview = createElement("div.camera", {}, liveState.video);
  root.append(createElement("div.top", {}, preview, sidebar), footer);
  return { sidebar, footer, stateLabel, timelineBar, stopButton };
}

/** Replace the children of `element` with the truthy items of `children`. */
function setChildren(element, children) {
  element.replaceChildren(...children.filter(Boolean));
}

function updateLayout(root) {
  const { recorder, component } = liveState;
  const { sidebar, footer, stateLabel, timelineBar, stopButton } = root.layout;
  const isSaving = recorder?.state === "saving";
  const isRunning = recorder?.state === "recording" || isSaving;
  // Once the page has the upload id, it applies a change of procedure or surgeon to that upload.
  const uploadId = isRunning ? recorder.uploadId : "";
  if (isRunning && component.data.upload === uploadId) recorder.data = component.data;
  if (root.isConnected && uploadId !== (root.reportedUploadId ?? "")) {
    root.reportedUploadId = uploadId;
    component.setStateValue("state", uploadId);
  }
  if (liveState.stream && liveState.video.paused) liveState.video.play().catch(() => {});
  footer.hidden = !isRunning;
  if (!isRunning) {
    setChildren(
      sidebar,
      recorder?.state === "starting" ? ["Starting"] : createSetupPanel(component),
    );
    return;
  }
  const segments = recorder.status?.segments ?? [];
  const uploadAlert =
    recorder.uploadError &&
    createElement(
      "p.error",
      { role: "alert" },
      `${recorder.uploadError} Keep this tab open: it holds the video until that can be sent.`,
    );
  setChildren(sidebar, [uploadAlert, ...createStatusPanel(recorder)]);
  setChildren(
    timelineBar,
    segments.map((segment) => createSegmentBlock(segment, segments.at(-1).end_s)),
  );
  setChildren(
    stateLabel,
    isSaving ? ["Saving"] : [createElement("span.dot"), formatDuration(recorder.elapsed_s)],
  );
  stopButton.disabled = isSaving;
}

function stopCameraIfUnused() {
  const isRecorderActive = liveState.recorder && liveState.recorder.state !== "ended";
  if (!liveState.video.isConnected && !isRecorderActive) stopCamera();
}

function renderLive(component) {
  const root = getOrCreateRoot(component.parentElement);
  liveState.component = Object.assign(liveState.component ?? {}, component);
  if (!root.firstChild) root.layout = appendLayout(root);
  liveState.render = () => updateLayout(root);
  liveState.render();
  const timer = setInterval(() => {
    if (liveState.recorder?.state === "recording") liveState.render();
  }, 1000);
  return () => {
    clearInterval(timer);
    setTimeout(stopCameraIfUnused, CAMERA_RELEASE_DELAY_MS);
  };
}

export default defineComponent(renderLive);
