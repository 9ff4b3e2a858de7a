"""Adapting evidence to one recording, using each step's mean scores in that recording."""

from dataclasses import replace

import numpy as np

from phaselib.timeline import DecodingResult, Evidence

_TEMPLATE_WEIGHT = 0.4
# A step that lasts this fraction of the recording has its template shrunk by half.
_SHRINKAGE = 0.03


def add_template_scores(evidence: Evidence, first_pass: DecodingResult) -> Evidence:
    """Add each span's Gaussian log-likelihood under each step's mean scores in `first_pass`."""
    durations_s = np.diff(evidence.spans_s)
    if not durations_s.sum():
        return evidence
    weights = durations_s / durations_s.sum()
    centered_rates = evidence.rates - (weights * evidence.rates).sum(axis=0)
    if not (standard_deviation := np.sqrt((weights * centered_rates**2).sum(axis=0).mean())):
        return evidence
    seconds = evidence.spans_s.mean(axis=1).astype(int).clip(max=len(first_pass.probabilities) - 1)
    columns = [first_pass.steps.index(step) for step in evidence.steps]
    memberships = weights * first_pass.probabilities[np.ix_(seconds, columns)]
    templates = memberships.T @ centered_rates / (memberships.sum(axis=0)[:, None] + _SHRINKAGE)
    log_likelihoods = centered_rates @ templates.T - (templates**2).sum(axis=1) / 2
    return replace(
        evidence, rates=evidence.rates + _TEMPLATE_WEIGHT * log_likelihoods / standard_deviation
    )
