// Client state of a timeline edit session. The server applies and stores each edit. The undo and
// redo stacks exist only here.

import { containsTime } from "./video_surface.js";

const REBASED_MESSAGE =
  "This case was changed elsewhere meanwhile. Your changes now lie on top of the new steps: check them, then confirm.";
// An uncertain time this close to a skipped one counts as skipped too.
const SKIP_RADIUS_S = 3;

export class EditSession {
  /** Create a session that posts to `url`, and calls `onChange` after each response or failure. */
  constructor(url, state, onChange) {
    this.url = url;
    this.onChange = onChange;
    this.requestQueue = Promise.resolve();
    this.reset(state);
  }

  reset(state) {
    this.state = state;
    this.undoStack = [];
    this.redoStack = [];
    this.skippedTimes_s = [];
    this.message = state.overtaken ? REBASED_MESSAGE : "";
  }

  /** Move to the revision in `state`. The server rebases any unsaved edits onto it. */
  syncRevision(state) {
    if (state.revision === this.state.revision) return;
    if (this.state.unsaved) this.enqueueRequest("keep");
    else this.reset(state);
  }

  /**
   * Post `action` after all earlier requests, so that key presses can outpace the server.
   *
   * `buildParameters` runs just before sending, and cancels the request by returning a falsy value.
   * `onSuccess` receives the response body.
   */
  enqueueRequest(action, { buildParameters = () => ({}), onSuccess = () => {} } = {}) {
    this.requestQueue = this.requestQueue.then(async () => {
      try {
        const { version, work } = this.state;
        const parameters = buildParameters();
        if (!parameters) return;
        const body = JSON.stringify({ action, version, work, ...parameters });
        const response = await fetch(this.url, { method: "POST", body });
        const result = await response.json();
        this.message = result.error ?? "";
        if (result.overtaken) this.reset(result);
        else if (response.ok) onSuccess(result);
      } catch {
        this.message =
          "phaselib does not answer, so that was not done. Check that it still runs, and try again.";
      }
      this.onChange();
    });
  }

  applyEdit(edit, onSuccess) {
    this.applyDeferredEdit(() => edit, onSuccess);
  }

  /** Apply the edit, if any, that `buildEdit` returns once all earlier requests have completed. */
  applyDeferredEdit(buildEdit, onSuccess = () => {}) {
    this.enqueueRequest("edit", {
      buildParameters: () => {
        const edit = buildEdit();
        return edit && { edit };
      },
      onSuccess: (state) => {
        this.undoStack.push(this.state.work);
        this.redoStack = [];
        this.state = state;
        onSuccess();
      },
    });
  }

  undo(onSuccess) {
    this.restoreSnapshot(() => ({ source: this.undoStack, target: this.redoStack }), onSuccess);
  }

  redo(onSuccess) {
    this.restoreSnapshot(() => ({ source: this.redoStack, target: this.undoStack }), onSuccess);
  }

  /**
   * Pop and restore a snapshot from the source stack, and push the current one on the target stack.
   *
   * `getStacks` is a function because a request that is still queued may replace the stacks.
   */
  restoreSnapshot(getStacks, onSuccess) {
    this.enqueueRequest("keep", {
      buildParameters: () => ({ work: getStacks().source.at(-1) ?? this.state.work }),
      onSuccess: (state) => {
        const { source, target } = getStacks();
        if (source.pop()) target.push(this.state.work);
        this.state = state;
        onSuccess();
      },
    });
  }

  discardEdits() {
    this.enqueueRequest("discard", {
      onSuccess: (state) => {
        if (state.revision !== this.state.revision) return this.reset(state);
        this.undoStack.push(this.state.work);
        this.state = state;
      },
    });
  }

  /**
   * Call `onFound` with the next uncertain time, or set `message` if there is none.
   *
   * A time that the user left unlabeled is not offered again until all others have been.
   */
  findNextUncertainTime(onFound) {
    this.enqueueRequest("ask", {
      onSuccess: ({ moments_s: candidateTimes_s }) => {
        const isLabeled = (time_s) =>
          this.state.work.marks.some((constraint) => containsTime(constraint, time_s));
        const skippedTimes_s = this.skippedTimes_s.filter((time_s) => !isLabeled(time_s));
        const nextTime_s = candidateTimes_s.find((time_s) =>
          skippedTimes_s.every((skippedTime_s) => Math.abs(time_s - skippedTime_s) > SKIP_RADIUS_S),
        );
        if (nextTime_s === undefined) {
          this.skippedTimes_s = [];
          this.message = "No doubt is left to look at.";
        } else {
          this.skippedTimes_s = [...skippedTimes_s, nextTime_s];
          onFound(nextTime_s);
        }
      },
    });
  }

  /** Save the timeline as confirmed. `isComplete` means that the user assessed every step. */
  confirm(isComplete, onSuccess) {
    this.enqueueRequest("confirm", {
      buildParameters: () => ({ complete: isComplete }),
      onSuccess: (state) => {
        this.reset(state);
        onSuccess();
      },
    });
  }
}
