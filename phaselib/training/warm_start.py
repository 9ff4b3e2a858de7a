"""Warm-starting from a standard model, so that a few cases are enough."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import torch

from phaselib.errors import PhaselibError
from phaselib.timeline import Floats
from phaselib.training.dataset import Dataset
from phaselib.training.trainer import Settings
from phaselib.vision.feature_cache import CaseFeatures
from phaselib.vision.heads.standard import StandardHead
from phaselib.vision.manifest import Manifest
from phaselib.vision.model import Model, load_weights

# The base model's prior weighs as much as this many new cases.
_PRIOR_CASE_COUNT = 10


class WarmStart:
    def __init__(self, directory: Path, dataset: Dataset) -> None:
        self.manifest = Manifest.read(directory)
        is_same_procedure = self.manifest.procedure == dataset.procedure.id
        if not (is_same_procedure and self.manifest.get_recipe().can_warm_start):
            raise PhaselibError(
                f"{self.manifest.name} is not a standard model for {dataset.procedure.id}, "
                "so training cannot build on it."
            )
        head, self.adapters = load_weights(directory, self.manifest)
        self.head = cast(StandardHead, head)

    def adapt(self, settings: Settings) -> Settings:
        """Return `settings` with the base model's backbone, adapters and license."""
        if settings.backbone not in (None, self.manifest.backbone):
            raise PhaselibError(
                f"{self.manifest.name} needs the backbone {self.manifest.backbone}."
            )
        licenses = dict.fromkeys(filter(None, (self.manifest.licence, settings.licence)))
        return replace(
            settings,
            backbone=self.manifest.backbone,
            adapters=self.adapters,
            licence=" AND ".join(licenses),
            notes=(*settings.notes, f"It builds on {self.manifest.name}."),
        )

    def initialize(self, head: StandardHead, steps: Sequence[str]) -> None:
        """Copy the base model's weights into `head`. A new step keeps its random weights."""
        old = self.head
        is_shared = torch.tensor([step in self.manifest.steps for step in steps])
        rows = [self.manifest.steps.index(step) for step in steps if step in self.manifest.steps]
        for name, weights in head.members.state_dict().items():
            if ".step." in name:
                weights[is_shared] = old.members.state_dict()[name][rows]
            else:
                weights.copy_(old.members.state_dict()[name])
        cue_likelihoods = old.cue_shares.repeat(len(steps), 1)
        cue_likelihoods[is_shared] = old.cue_given_step[rows]
        head.register_statistics(
            mean=old.mean,
            std=old.std,
            cue_shares=old.cue_shares,
            cue_instruments=old.cue_instruments,
            cue_given_step=cue_likelihoods,
        )

    @torch.no_grad()
    def predict_instruments(self, features: CaseFeatures) -> Floats:
        """Return frames x instruments probabilities, which are distilled into the new head."""
        head = self.head
        logits = (
            head.embed(head.compute_maps(torch.tensor(batch)))
            for _, batch in features.iter_batches()
        )
        return np.concatenate(
            [tensor[:, len(self.manifest.steps) :].sigmoid() for tensor in logits]
        )

    def merge_provenance(self, model: Model) -> Model:
        """Return `model` with the base model's training cases added and its prior blended in."""
        new, old = model.manifest, self.manifest
        prior = new.prior
        if prior.steps == old.prior.steps:
            prior = prior.blend(
                old.prior, _PRIOR_CASE_COUNT / (_PRIOR_CASE_COUNT + len(new.trained_on))
            )
        case_names = tuple(dict.fromkeys((*new.trained_on, *old.trained_on)))
        identities = tuple(dict.fromkeys((*new.identities, *old.identities)))
        manifest = replace(new, prior=prior, trained_on=case_names, identities=identities)
        return replace(model, manifest=manifest)
