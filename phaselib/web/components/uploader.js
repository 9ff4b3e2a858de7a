// A drop zone that uploads files in resumable chunks, one file at a time.

import {
  createButton,
  createCaseLink,
  createElement,
  defineComponent,
  fetchJson,
  formatDuration,
  getOrCreateRoot,
  sleep,
  updateRenderKey,
  warnBeforeUnload,
} from "./shared.js";

const CHUNK_BYTES = 2 ** 24;
const FINGERPRINT_SAMPLE_BYTES = 2 ** 20;
const STALL_TIMEOUT_MS = 90_000;
const RETRY_DELAY_S = 2;

// Stored on `window`, so that uploads continue while other pages are open.
window.phaselibUploads ??= { uploads: [], addedCount: 0, isProcessing: false, onChange() {} };
const queue = window.phaselibUploads;

/** Return a hash of the metadata and both ends of `file`, by which any tab can resume it. */
async function computeFingerprint(file) {
  const parts = [
    file.name,
    file.size,
    file.lastModified,
    file.slice(0, FINGERPRINT_SAMPLE_BYTES),
    file.slice(-FINGERPRINT_SAMPLE_BYTES),
  ];
  const digest = await crypto.subtle.digest("SHA-256", await new Blob(parts).arrayBuffer());
  return [...new Uint8Array(digest)].map((byte) => byte.toString(16)).join("");
}

/** Send the chunk at `offset`. Resolve to the response body, or to null if the request fails. */
function sendChunk(upload, offset) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    upload.request = request;
    const startStallTimer = () => setTimeout(() => request.abort(), STALL_TIMEOUT_MS);
    let stallTimer = startStallTimer();
    request.open("PUT", `${upload.url}&offset=${offset}`);
    request.responseType = "json";
    request.upload.onprogress = (event) => {
      clearTimeout(stallTimer);
      stallTimer = startStallTimer();
      upload.progress = (offset + event.loaded) / upload.file.size;
      queue.onChange();
    };
    request.onloadend = () => {
      clearTimeout(stallTimer);
      resolve(request.response);
    };
    request.send(upload.file.slice(offset, offset + CHUNK_BYTES));
  });
}

/**
 * Send the file of `upload` from the server's offset, and return the final response body.
 *
 * Network failures are retried without limit. If `upload` is removed from the queue, delete the
 * partial file on the server and return an empty object.
 */
async function sendFile(upload) {
  const { file, group } = upload;
  while (queue.uploads.includes(upload)) {
    let key;
    try {
      key = await computeFingerprint(file);
    } catch {
      return { error: `${file.name} can no longer be read. Connect its drive, and add it again.` };
    }
    const query = new URLSearchParams({ key, size: file.size, after: group?.case ?? "" });
    upload.url = `${upload.baseUrl}&${query}`;
    let response = await fetchJson("GET", upload.url);
    upload.attemptStart = { time_ms: Date.now(), progress: response?.offset / file.size };
    while (response?.offset !== undefined && queue.uploads.includes(upload)) {
      upload.isDisconnected = false;
      response = await sendChunk(upload, response.offset);
    }
    if (response && response.offset === undefined) return response;
    upload.isDisconnected = true;
    queue.onChange();
    await sleep(RETRY_DELAY_S);
  }
  await fetchJson("DELETE", upload.url);
  return {};
}

/** Send each upload that has no result yet. Do nothing if the queue is already being processed. */
async function processQueue() {
  if (queue.isProcessing) return;
  queue.isProcessing = true;
  window.addEventListener("beforeunload", warnBeforeUnload);
  while (true) {
    const upload = queue.uploads.find(({ result }) => !result);
    if (!upload) break;
    const { group } = upload;
    upload.result = group?.hasFailed
      ? { error: "Not added, since the part before it is missing." }
      : await sendFile(upload);
    if (group) Object.assign(group, upload.result, { hasFailed: !upload.result.case });
    if (upload.result.new) {
      queue.addedCount += 1;
      removeUpload(upload);
    }
    queue.onChange();
  }
  window.removeEventListener("beforeunload", warnBeforeUnload);
  queue.isProcessing = false;
}

/** Add `files` to the queue. With `join`, they are parts of one case, in the server's order. */
async function enqueueFiles(files, { url, query, join, orderUrl }) {
  const group = join ? {} : null;
  let orderedFiles = files;
  let result;
  if (join && files.length > 1) {
    const names = files.map((file) => file.name.replaceAll("\n", " ")).join("\n");
    const response = await fetchJson("POST", orderUrl, names);
    if (Array.isArray(response)) {
      orderedFiles = response.map((index) => files[index]);
    } else {
      result = {
        error:
          response?.error ?? "Not added, since the server did not answer. Add the files again.",
      };
    }
  }
  for (const file of orderedFiles) {
    const baseUrl = `${url}?${new URLSearchParams({ ...query, name: file.name })}`;
    queue.uploads.push({ file, group, result, baseUrl });
  }
  queue.onChange();
  processQueue();
}

function removeUpload(upload) {
  queue.uploads = queue.uploads.filter((otherUpload) => otherUpload !== upload);
  upload.request?.abort();
  queue.onChange();
}

function formatUploadStatus({ isDisconnected, progress, attemptStart }) {
  if (isDisconnected) return "phaselib does not answer. The upload goes on as soon as it does.";
  if (progress === undefined) return "Waiting for its turn";
  if (progress === 1) return "Checking the file";
  const elapsed_s = (Date.now() - attemptStart.time_ms) / 1000;
  const remaining_s = (elapsed_s * (1 - progress)) / (progress - attemptStart.progress);
  const canEstimate = elapsed_s > 1 && progress > attemptStart.progress;
  const estimate = canEstimate ? `, ${formatDuration(remaining_s)} left` : "";
  return `Uploading, ${Math.floor(100 * progress)}%${estimate}`;
}

function createUploadRow(component, upload) {
  const { result } = upload;
  const createDuplicateNotice = () => [
    "Already in the library. ",
    createCaseLink(component, result.case, null, "Open that case"),
  ];
  return createElement(
    "div.item",
    {},
    createElement("strong.truncate", {}, upload.file.name),
    result
      ? createElement(
          result.error ? "div.error" : "div",
          { role: "alert" },
          result.error ?? createDuplicateNotice(),
        )
      : createElement(
          "div",
          {},
          createElement("progress", { value: 0 }),
          createElement("div.muted"),
        ),
    createButton(result ? "Dismiss" : "Cancel", () => removeUpload(upload)),
  );
}

/** Update the progress in `list`. Rows are rebuilt only if an upload is added, ended or removed. */
function updateUploadList(component, list) {
  const rowKeys = queue.uploads.map((upload) => [upload.baseUrl, Boolean(upload.result)]);
  if (updateRenderKey(list, rowKeys)) {
    list.replaceChildren(...queue.uploads.map((upload) => createUploadRow(component, upload)));
  }
  for (const [index, upload] of queue.uploads.entries()) {
    if (upload.result) continue;
    const row = list.children[index];
    row.querySelector("progress").value = upload.progress ?? 0;
    row.querySelector(".muted").textContent = formatUploadStatus(upload);
  }
}

/**
 * Return the file for `entry`, or the files at any depth if it is a directory.
 *
 * Inside a directory, a file must end in one of `suffixes`, and names that match `ignoredPattern`
 * are skipped.
 */
async function collectFiles(entry, suffixes, ignoredPattern, isNested = false) {
  if (isNested && new RegExp(ignoredPattern, "i").test(entry.name)) return [];
  if (entry.isFile) {
    const hasSuffix = suffixes.some((suffix) => entry.name.toLowerCase().endsWith(suffix));
    if (isNested && !hasSuffix) return [];
    return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  }
  const reader = entry.createReader();
  const files = [];
  while (true) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return files;
    for (const child of batch) {
      files.push(...(await collectFiles(child, suffixes, ignoredPattern, true)));
    }
  }
}

async function collectDroppedFiles(dataTransfer, { suffixes, ignored: ignoredPattern }) {
  const fileLists = [...dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? collectFiles(entry, suffixes, ignoredPattern) : [item.getAsFile()];
    });
  return (await Promise.all(fileLists)).flat();
}

function renderUploader(component) {
  const root = getOrCreateRoot(component.parentElement);
  const { data } = component;
  const [title, hint] = data.words;
  if (!root.firstChild) {
    const input = createElement("input", {
      type: "file",
      multiple: data.kind === "video",
      accept: [`${data.kind}/*`, ...data.suffixes].join(),
    });
    root.append(
      createElement(
        "label.zone",
        {},
        input,
        createElement("strong"),
        createElement("span.muted", {}, hint),
      ),
      createElement("div.items"),
    );
  }
  const [dropZone, list] = root.children;
  dropZone.querySelector("strong").textContent = title;
  dropZone.firstChild.onchange = ({ target }) => {
    enqueueFiles([...target.files], data);
    target.value = "";
  };
  dropZone.ondragover = (event) => {
    event.preventDefault();
    dropZone.classList.add("drag-over");
  };
  dropZone.ondragleave = () => dropZone.classList.remove("drag-over");
  dropZone.ondrop = async (event) => {
    event.preventDefault();
    dropZone.classList.remove("drag-over");
    enqueueFiles(await collectDroppedFiles(event.dataTransfer, data), data);
  };

  queue.onChange = () => {
    updateUploadList(component, list);
    if ((root.reportedCount ?? 0) !== queue.addedCount) {
      root.reportedCount = queue.addedCount;
      component.setStateValue("state", queue.addedCount);
    }
  };
  queue.onChange();
  return () => {
    queue.onChange = () => {};
  };
}

export default defineComponent(renderUploader);
