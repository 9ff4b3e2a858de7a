// The comments panel: threads, replies and requests for a review.

import {
  createButton,
  createElement,
  createSeekLink,
  formatDate,
  formatDuration,
  makeCaseUrl,
} from "./shared.js";

const MAX_TEXT_LENGTH = 2000;

export class CommentPanel {
  constructor(player) {
    this.player = player;
    // Forms persist across renders, so that a render never discards typed text.
    this.replyForms = new Map();
    this.composer = null;
    // Comments keep their "New" mark until the page is left, although they count as read.
    this.newIds = new Set();
  }

  get comments() {
    return this.player.feedback.state?.comments ?? [];
  }

  /** Open the form for `comment`, which is new if it has no `id`. */
  openComposer(comment, isRequest = false) {
    const label = isRequest ? "Your question" : "Comment";
    const unsentText = this.composer?.isNew ? this.composer.textInput.value : "";
    const textInput = createTextInput(label, comment.text ?? unsentText);
    const timeInput = createElement("input", {
      required: true,
      value: formatDuration(comment.at_s),
    });
    const getFields = () => {
      const timeText = timeInput.value.trim();
      // The field shows whole seconds. If it is unchanged, send the exact time.
      const isUnchanged = timeText === formatDuration(comment.at_s);
      return { time: isUnchanged ? comment.at_s.toFixed(3) : timeText, text: textInput.value };
    };
    const close = () => {
      this.composer = null;
      this.player.sidePanel.render();
    };
    const getChange = (submitter) =>
      isRequest
        ? { action: "requestreview", reviewer_id: Number(submitter.value), ...getFields() }
        : { action: "savecomment", id: comment.id, ...getFields() };
    const deleteComment = async () => {
      if (await this.player.feedback.send({ action: "deletecomment", id: comment.id })) close();
    };
    const form = this.createForm(
      getChange,
      close,
      textInput,
      createElement("label.moment", { hidden: Boolean(comment.parent_id) }, "At", timeInput),
      createElement(
        "div.form-actions",
        {},
        isRequest ? this.createSendButtons() : createElement("button.primary", {}, "Save"),
        comment.id && createButton("Delete", deleteComment, { type: "button" }),
        createButton("Cancel", close, { type: "button" }),
      ),
    );
    this.composer = { form, textInput, isNew: !comment.id };
    this.player.openPanel("comments");
    textInput.focus({ preventScroll: true });
    this.player.sidePanel.scrollTo(".composer");
  }

  createSendButtons() {
    const { reviewers } = this.player.feedback.state;
    if (!reviewers.length) {
      return createElement(
        "p.muted",
        {},
        "There is no supervisor to ask yet. An administrator can add staff.",
      );
    }
    return reviewers.map(({ id, name }, index) =>
      createElement(index ? "button" : "button.primary", { value: id }, `Send to ${name}`),
    );
  }

  /** Return a form that sends `getChange(submitter)`. It keeps its text if that fails. */
  createForm(getChange, onAccepted, ...children) {
    const form = createElement("form.composer", {}, ...children);
    form.onsubmit = async (event) => {
      event.preventDefault();
      if (form.isSending || !event.submitter) return;
      form.isSending = true;
      const isAccepted = await this.player.feedback.send(getChange(event.submitter));
      form.isSending = false;
      if (isAccepted) onAccepted();
    };
    form.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
        form.requestSubmit(form.querySelector("button.primary"));
      }
    };
    return form;
  }

  getReplyForm(commentId) {
    if (!this.replyForms.has(commentId)) {
      const textInput = createTextInput("Reply", "");
      const form = this.createForm(
        () => ({ action: "reply", id: commentId, text: textInput.value }),
        () => {
          this.replyForms.delete(commentId);
          this.player.sidePanel.render();
        },
        textInput,
        createElement("div.form-actions", {}, createElement("button.primary", {}, "Send reply")),
      );
      this.replyForms.set(commentId, form);
    }
    return this.replyForms.get(commentId);
  }

  markRead() {
    const ids = this.comments
      .filter(({ id, is_unread }) => is_unread && !this.newIds.has(id))
      .map(({ id }) => id);
    for (const id of ids) this.newIds.add(id);
    if (ids.length) this.player.feedback.send({ action: "markread", ids });
  }

  render() {
    this.markRead();
    const threads = this.comments
      .filter((comment) => !comment.parent_id)
      .map((comment) => this.createThread(comment));
    const emptyMessage = "None yet. Press Comment to write about the moment that is showing.";
    return createElement(
      "div.list",
      {},
      this.composer?.form,
      threads.length || this.composer ? threads : createElement("p.muted", {}, emptyMessage),
    );
  }

  createThread(comment) {
    const { player } = this;
    const replies = this.comments.filter(({ parent_id }) => parent_id === comment.id);
    const isAwaitingViewer =
      comment.can_mark_answered &&
      !comment.is_answered &&
      player.feedback.state.roles.includes("supervisor");
    const openReplyForm = () => {
      const form = this.getReplyForm(comment.id);
      player.sidePanel.render();
      form.querySelector("textarea").focus();
    };
    const toggleAnswered = () =>
      player.feedback.send({
        action: "setanswered",
        id: comment.id,
        is_answered: !comment.is_answered,
      });
    const replyForm = isAwaitingViewer
      ? this.getReplyForm(comment.id)
      : this.replyForms.get(comment.id);
    const thread = createElement(
      "div.thread",
      {},
      comment.reviewer &&
        createElement(
          "div.request",
          {},
          createElement(
            comment.is_answered ? "span.tag.answered" : "span.tag.waiting",
            {},
            comment.is_answered ? "Answered" : "Waiting",
          ),
          createElement("span.muted", {}, `Question for ${comment.reviewer}`),
        ),
      [comment, ...replies].map((entry) => this.createComment(entry)),
      isAwaitingViewer && player.ratingPanel.createOverallScales("supervisor"),
      replyForm,
      createElement(
        "div.thread-actions",
        {},
        !replyForm && createButton("Reply", openReplyForm, { className: "quiet" }),
        comment.can_mark_answered &&
          createButton(comment.is_answered ? "Reopen" : "Mark as answered", toggleAnswered, {
            className: "quiet",
          }),
        createButton("Copy link", (event) => this.copyLink(event.target, comment.at_s), {
          className: "quiet",
        }),
      ),
    );
    thread.commentIds = [comment, ...replies].map(({ id }) => id);
    return thread;
  }

  createComment(comment) {
    const { id, at_s, text, author, written_at, parent_id, is_editable } = comment;
    return createElement(
      parent_id ? "div.comment.reply" : "div.comment",
      {},
      createElement(
        "div.byline",
        {},
        !parent_id && createSeekLink(this.player, at_s),
        createElement(
          "span.muted",
          {},
          [author, formatDate(written_at)].filter(Boolean).join(" · "),
        ),
        this.newIds.has(id) && createElement("span.tag.new", {}, "New"),
        is_editable &&
          createButton("Change", () => this.openComposer(comment), { className: "quiet" }),
      ),
      createElement("div.text", {}, text),
    );
  }

  async copyLink(button, time_s) {
    await navigator.clipboard.writeText(
      location.origin + makeCaseUrl(this.player.data.case, time_s),
    );
    button.textContent = "Copied";
  }
}

function createTextInput(label, value) {
  return createElement("textarea", {
    rows: 3,
    required: true,
    maxLength: MAX_TEXT_LENGTH,
    placeholder: label,
    aria: { label },
    value,
  });
}
