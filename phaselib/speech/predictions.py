"""The step probabilities of a recording's utterances, as a timeline and as evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from phaselib.decoding.hmm import run_forward_backward
from phaselib.procedures import Procedure
from phaselib.speech.hmm import compute_state_posteriors
from phaselib.speech.utterance import Utterance
from phaselib.timeline import IDLE, Evidence, Floats, Segment, Timeline, find_runs
from phaselib.workflow.published import load_published_cohorts

# The probability that an on-topic utterance refers to some other time.
_MISTIMING_PROBABILITY = 0.1
# Odds against staying in a step between utterances: of a typical transition, and of any.
_TYPICAL_TRANSITION_ODDS, _ANY_TRANSITION_ODDS = 0.4, 0.015


@dataclass(frozen=True, eq=False)
class SpeechPredictions:
    procedure: Procedure
    transcript: Sequence[Utterance]
    classes: tuple[str, ...]
    probabilities: Floats
    """Utterances x classes, without context."""

    @cached_property
    def steps(self) -> tuple[str, ...]:
        return tuple(step_id for step_id in self.procedure.step_ids if step_id in self.classes)

    @cached_property
    def step_probabilities(self) -> Floats:
        return self.probabilities[:, [self.classes.index(step) for step in self.steps]]

    @cached_property
    def on_topic(self) -> np.typing.NDArray[np.bool_]:
        """Whether one step has a majority. A garbled sentence has a most probable step too."""
        return np.asarray(self.step_probabilities.max(axis=1, initial=0) > 0.5)

    @cached_property
    def likelihoods(self) -> Floats:
        """Utterances x steps. Off-topic and uncertain utterances have 1 for every step."""
        step_probabilities = self.step_probabilities
        return np.asarray(
            1
            + (1 - _MISTIMING_PROBABILITY)
            * (len(self.steps) * step_probabilities - step_probabilities.sum(1, keepdims=True))
        )

    @cached_property
    def contextual_probabilities(self) -> Floats:
        """Utterances x steps posteriors, from an HMM over the utterances."""
        initial, transitions = self._build_hmm()
        emissions = self.likelihoods[:, None]
        return run_forward_backward(initial, transitions, np.ones_like(initial), emissions)[:, 0]

    def _build_hmm(self) -> tuple[Floats, Floats]:
        """Return the initial and the transition probabilities of the steps."""
        count = len(self.steps)
        typical_transitions = np.eye(count, k=1)
        for cohort in list(load_published_cohorts(self.procedure).values())[:1]:
            typical_transitions = np.array(
                [[cohort.get_transition_probability(a, b) for b in self.steps] for a in self.steps]
            )
        is_optional = np.array([self.procedure.get_step(step).optional for step in self.steps])
        base_odds = _ANY_TRANSITION_ODDS * np.where(is_optional | is_optional[:, None], 3, 1)
        odds = np.eye(count) + _TYPICAL_TRANSITION_ODDS * typical_transitions + base_odds
        initial = np.eye(count)[0] + _TYPICAL_TRANSITION_ODDS
        return initial / initial.sum(), odds / odds.sum(axis=1, keepdims=True)

    def label_utterances(self) -> tuple[Utterance, ...]:
        """Return the utterances, each with its step if that is likelier than off-topic speech."""
        if not self.transcript:
            return ()
        on_topic_fractions = (
            (1 - _MISTIMING_PROBABILITY)
            * len(self.steps)
            * self.step_probabilities
            / self.likelihoods
        )
        weighted = self.contextual_probabilities * on_topic_fractions
        return tuple(
            replace(
                utterance,
                step=self.steps[row.argmax()] if row.sum() > 0.5 and is_on_topic else None,
            )
            for utterance, row, is_on_topic in zip(
                self.transcript, weighted, self.on_topic, strict=True
            )
        )

    def decode_timeline(self, duration_s: float) -> Timeline | None:
        """Return the timeline of speech alone, with boundaries halfway between utterances.

        Raises:
            PhaselibError: hmmlearn is not installed.
        """
        if not any(utterance.step for utterance in self.label_utterances()):
            return None
        posteriors = compute_state_posteriors(*self._build_hmm(), np.log(self.likelihoods))
        labeled_rows = [
            (utterance, row)
            for utterance, row in zip(self.label_utterances(), posteriors, strict=True)
            if utterance.step
        ]
        midpoints_s = [(a.end_s + b.start_s) / 2 for (a, _), (b, _) in pairwise(labeled_rows)]
        edges_s = [0.0, *(round(value, 2) for value in midpoints_s), duration_s]
        segments = (
            Segment(
                edges_s[start],
                edges_s[stop],
                str(labeled_rows[start][0].step),
                round(
                    min(float(np.mean([row.max() for _, row in labeled_rows[start:stop]])), 1), 3
                ),
            )
            for start, stop in find_runs(
                np.array([utterance.step for utterance, _ in labeled_rows])
            )
        )
        unsupported_steps = tuple(
            step.id for step in self.procedure.steps if step.id not in self.steps
        )
        return Timeline(self.procedure.id, tuple(segments), not_assessed=unsupported_steps)

    def to_evidence(self, pauses: bool = True) -> Evidence | None:
        """Return the evidence of on-topic utterances. With `pauses`, it supports idle time too."""
        if not (
            on_topic_utterances := [
                utterance
                for utterance, is_on_topic in zip(self.transcript, self.on_topic, strict=True)
                if is_on_topic
            ]
        ):
            return None
        spans_s = np.array(
            [(utterance.start_s, utterance.end_s) for utterance in on_topic_utterances]
        )
        spans_s[1:, 0] = spans_s[1:, 0].clip(min=spans_s[:-1, 1])
        scores = np.log(self.likelihoods[self.on_topic])
        if pauses := pauses and self.procedure.marks_idle:
            scores = np.column_stack([scores, scores.max(axis=1)])
        steps = self.steps + (IDLE,) * pauses
        return Evidence(steps, spans_s, scores / np.diff(spans_s).clip(0.1))
