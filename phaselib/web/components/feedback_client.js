// Sends a case's comments, ratings and complications to the server, one change at a time.

import { fetchJson } from "./shared.js";

const TIMEOUT_S = 130;

export class FeedbackClient {
  /** Create a client that calls `onChange` whenever `state` or `errorMessage` has changed. */
  constructor(onChange) {
    this.onChange = onChange;
    this.queue = Promise.resolve();
    this.pendingCount = 0;
    this.errorMessage = "";
  }

  /** Adopt the state from a page run, unless it may predate a change that is being sent. */
  setState(url, state) {
    this.url = url;
    if (!this.pendingCount || !state) this.state = state;
  }

  /** Post `change` after the earlier ones, and resolve to whether the server accepted it. */
  send(change) {
    this.pendingCount++;
    this.queue = this.queue.then(async () => {
      const response = await fetchJson("POST", this.url, JSON.stringify(change), TIMEOUT_S);
      this.pendingCount--;
      this.errorMessage = response
        ? (response.error ?? "")
        : "That was not saved, because phaselib does not answer. Try again.";
      const isAccepted = !this.errorMessage;
      // A null state means that presentation mode was turned on meanwhile.
      if (isAccepted && this.state) this.state = response.feedback;
      this.onChange();
      return isAccepted;
    });
    return this.queue;
  }
}
