// The rating panel: the overall scales, rubrics with their stills, and complications.

import {
  createButton,
  createElement,
  createSeekLink,
  formatDate,
  formatDuration,
} from "./shared.js";

const ROLE_LABELS = { supervisor: "The supervisor", self: "The surgeon" };
// Scales with a longer level name are listed vertically.
const MAX_ROW_LEVEL_LENGTH = 26;

export class RatingPanel {
  constructor(player) {
    this.player = player;
    this.openRubricId = null;
    // Scores that have been tapped but not yet acknowledged, by role, rubric and item.
    this.pendingScores = new Map();
  }

  get state() {
    return this.player.feedback.state;
  }

  /** The role in which the viewer rates, or undefined if they may not. */
  get role() {
    const { roles } = this.state;
    return roles.includes(this.selectedRole) ? this.selectedRole : roles[0];
  }

  /** Expand `rubric`, and play the period that it is about, if it names one. */
  openRubric(rubric) {
    this.openRubricId = rubric.id;
    const segment = this.player.findFirstSegment(rubric.before_step);
    if (segment) this.player.playSpan(segment.start_s - rubric.before_s, segment.start_s);
    else if (rubric.items.length === 1) this.playStep(rubric.items[0].step);
    this.player.openPanel("rate");
    this.player.sidePanel.scrollTo(".rubric.open");
  }

  playStep(stepId) {
    const segment = this.player.findFirstSegment(stepId);
    const lastSegment = this.player.segments.findLast(({ step }) => step === stepId);
    if (segment) this.player.playSpan(segment.start_s, lastSegment.end_s);
  }

  findOwnRating(role, rubric) {
    return this.state.ratings.find(
      (rating) => rating.is_own && rating.role === role && rating.rubric_id === rubric.id,
    );
  }

  render() {
    const [overall, ...rubrics] = this.state.rubrics;
    const hint = "Each tap is saved. Tap a score again to clear it.";
    return createElement(
      "div.list.ratings",
      {},
      this.state.roles.length > 1 && this.createRoleSelector(),
      this.role && this.createOverallScales(this.role),
      this.role &&
        createElement("p.muted", {}, this.role === "self" ? `Your own view. ${hint}` : hint),
      this.createRatingSummaries(overall),
      this.createComplications(),
      rubrics.map((rubric) => this.createRubric(rubric)),
    );
  }

  createRoleSelector() {
    const buttons = this.state.roles.map((role) => {
      const selectRole = () => {
        this.selectedRole = role;
        this.player.sidePanel.render();
      };
      return createButton(ROLE_LABELS[role], selectRole, { aria: { pressed: role === this.role } });
    });
    return createElement("div.rater", {}, createElement("span.muted", {}, "Rated by"), buttons);
  }

  createOverallScales(role) {
    const [overall] = this.state.rubrics;
    return createElement(
      "div.scales",
      {},
      overall.items.map((item) => this.createScale(role, overall, item)),
    );
  }

  createScale(role, rubric, item) {
    const key = JSON.stringify([role, rubric.id, item.id]);
    const storedScore = this.findOwnRating(role, rubric)?.scores[item.id];
    const currentScore = this.pendingScores.has(key)
      ? this.pendingScores.get(key).score
      : storedScore;
    const setScore = async (score) => {
      const change = { action: "setscore", role, rubric_id: rubric.id, item_id: item.id, score };
      this.pendingScores.set(key, change);
      this.player.sidePanel.render();
      await this.player.feedback.send(change);
      if (this.pendingScores.get(key) === change) this.pendingScores.delete(key);
      this.player.sidePanel.render();
    };
    const buttons = item.levels.map((level, index) => {
      const score = rubric.first_score + index;
      const isSelected = score === currentScore;
      return createButton(
        [createElement("span.score", {}, String(score)), " ", level],
        () => setScore(isSelected ? null : score),
        { aria: { pressed: isSelected }, focusKey: `${key}${score}` },
      );
    });
    const canPlay = this.player.data.source.video && this.player.findFirstSegment(item.step);
    const isVertical = item.levels.some((level) => level.length > MAX_ROW_LEVEL_LENGTH);
    return createElement(
      "div.scale",
      { role: "group", aria: { label: item.name } },
      createElement(
        "div.scale-name",
        {},
        createElement("strong", {}, item.name),
        canPlay &&
          createButton("▶ Play", () => this.playStep(item.step), {
            className: "quiet",
            aria: { label: `Play ${item.name}` },
          }),
      ),
      item.description && createElement("div.muted", {}, item.description),
      createElement(isVertical ? "div.levels.vertical" : "div.levels", {}, buttons),
    );
  }

  /** Return who has rated on `rubric` and when, with the scores of all but the editable rating. */
  createRatingSummaries(rubric) {
    const ratings = this.state.ratings.filter(({ rubric_id }) => rubric_id === rubric.id);
    const summaries = ratings.map((rating) => {
      const { role, rater_id, rubric_id, is_own } = rating;
      const isEditable = is_own && role === this.role;
      const scoreTexts = rubric.items
        .filter(({ id }) => id in rating.scores)
        .map(
          ({ id, name, levels }) => `${name}: ${levels[rating.scores[id] - rubric.first_score]}`,
        );
      const removeKey = JSON.stringify([role, rater_id, rubric_id]);
      const isConfirming = this.removeKey === removeKey;
      const removeRating = () => {
        this.removeKey = isConfirming ? null : removeKey;
        if (isConfirming)
          this.player.feedback.send({ action: "removerating", role, rater_id, rubric_id });
        else this.player.sidePanel.render();
      };
      return createElement(
        "div.rating",
        {},
        createElement(
          "div.byline",
          {},
          createElement("span.muted", {}, `${rating.rater} · ${formatDate(rating.rated_at)}`),
          this.state.can_remove_ratings &&
            !is_own &&
            createButton(isConfirming ? "Remove for good?" : "Remove", removeRating, {
              className: "quiet",
            }),
        ),
        !isEditable && scoreTexts.join(" · "),
        createElement("div", {}, describeTotal(rubric, rating)),
      );
    });
    return createElement("div", {}, summaries);
  }

  createRubric(rubric) {
    const isOpen = rubric.id === this.openRubricId;
    const toggle = () => {
      if (!isOpen) return this.openRubric(rubric);
      this.openRubricId = null;
      this.player.sidePanel.render();
    };
    const ratingCount = this.state.ratings.filter(
      ({ rubric_id }) => rubric_id === rubric.id,
    ).length;
    const remarks = [
      !rubric.is_established && "Not validated",
      ratingCount && `${ratingCount} rated`,
    ];
    const header = createButton(
      [
        createElement("strong", {}, rubric.name),
        createElement("span.muted", {}, remarks.filter(Boolean).join(" · ")),
      ],
      toggle,
      { className: "rubric-header", aria: { expanded: isOpen }, focusKey: rubric.id },
    );
    if (!isOpen) return createElement("div.rubric", {}, header);
    const isStepMissing = rubric.before_step && !this.player.findFirstSegment(rubric.before_step);
    return createElement(
      "div.rubric.open",
      {},
      header,
      isStepMissing &&
        createElement(
          "p.muted",
          {},
          "The timeline lacks the step that this is about, so find the moment yourself.",
        ),
      rubric.still_count > 0 && this.createStills(rubric),
      this.role && rubric.items.map((item) => this.createScale(this.role, rubric, item)),
      this.createRatingSummaries(rubric),
      rubric.description && createElement("p.muted", {}, rubric.description),
    );
  }

  createStills(rubric) {
    const { player } = this;
    const stills = this.state.stills.filter(({ rubric_id }) => rubric_id === rubric.id);
    const figures = stills.map(({ id, at_s, url, is_removable }) =>
      createElement(
        "figure",
        {},
        url
          ? createElement("img", { src: url, alt: `Frame at ${formatDuration(at_s)}` })
          : createElement("span.muted", {}, "Blanked"),
        createElement(
          "figcaption.byline",
          {},
          createSeekLink(player, at_s),
          is_removable &&
            createButton("Remove", () => player.feedback.send({ action: "removestill", id }), {
              className: "quiet",
            }),
        ),
      ),
    );
    const keepFrame = async () => {
      this.isKeepingFrame = true;
      player.sidePanel.render();
      await player.feedback.send({ action: "addstill", rubric_id: rubric.id, at_s: player.time_s });
      this.isKeepingFrame = false;
      player.sidePanel.render();
    };
    const canKeep = this.role && player.data.source.video && stills.length < rubric.still_count;
    const label = `Keep this frame (${stills.length + 1} of ${rubric.still_count})`;
    return createElement(
      "div.stills",
      {},
      figures,
      canKeep &&
        createButton(this.isKeepingFrame ? "Saving…" : label, keepFrame, {
          disabled: Boolean(this.isKeepingFrame),
        }),
    );
  }

  createComplications() {
    const { player } = this;
    const { complications, complication_names, can_record_complications: canRecord } = this.state;
    const sendChange = async (change) => {
      // The page's heading lists the complications, and only a rerun updates it.
      if (await player.feedback.send(change)) player.emitAction({ kind: "rerun" });
    };
    const rows = (complications ?? []).map(({ name, at_s }) =>
      createElement(
        "div.byline.complication",
        {},
        at_s !== null && createSeekLink(player, at_s),
        name,
        canRecord &&
          createButton("Remove", () => sendChange({ action: "removecomplication", name, at_s }), {
            className: "quiet",
          }),
      ),
    );
    const createSelect = (label, getTime) => {
      const options = complication_names.map((name) => createElement("option", {}, name));
      const onchange = ({ target }) =>
        sendChange({ action: "addcomplication", name: target.value, at_s: getTime() });
      const placeholder = createElement("option", { hidden: true }, label);
      return createElement("select.picker", { aria: { label }, onchange }, placeholder, options);
    };
    const isUneventful = complications?.length === 0;
    const recordNone = () =>
      sendChange({ action: "recordnocomplication", is_uneventful: !isUneventful });
    return createElement(
      "div.complications",
      { role: "group", aria: { label: "Complications" } },
      createElement(
        "div.byline",
        {},
        createElement("strong", {}, "Complications"),
        !rows.length && createElement("span.muted", {}, isUneventful ? "None" : "Not recorded"),
      ),
      rows,
      canRecord &&
        createElement(
          "div.form-actions",
          {},
          !rows.length &&
            createButton("There was none", recordNone, { aria: { pressed: isUneventful } }),
          player.data.source.video && createSelect("Add at this moment…", () => player.time_s),
          createSelect("Add without a time…", () => null),
        ),
    );
  }
}

/** Return the total of a complete rating against the rubric's threshold, or "" if it has none. */
function describeTotal(rubric, rating) {
  const { items, first_score, satisfactory_total } = rubric;
  if (satisfactory_total === null || !items.every(({ id }) => id in rating.scores)) return "";
  const total = items.reduce((sum, { id }) => sum + rating.scores[id], 0);
  const maxTotal = items.reduce((sum, { levels }) => sum + first_score + levels.length - 1, 0);
  return `${total} of ${maxTotal}: ${total >= satisfactory_total ? "" : "not "}satisfactory`;
}
