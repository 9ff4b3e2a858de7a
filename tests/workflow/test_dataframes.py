import re
from dataclasses import replace

import numpy as np
import pytest

from phaselib import tabulate_durations
from tests.support import ROOT
from tests.synthetic import (
    CALOT,
    CLIP,
    PACKAGING,
    PREP,
    make_canonical_timeline,
    make_timeline,
    write_table,
)


def test_to_dataframe_has_row_for_each_segment():
    frame = make_timeline((PREP, 60), (CALOT, 30)).to_dataframe()
    assert frame.to_dict("list") == {
        "step": [PREP, CALOT],
        "start_s": [0, 60],
        "end_s": [60, 90],
        "duration_s": [60, 30],
        "confidence": [1, 1],
        "cut_off": [False, False],
    }


@pytest.fixture
def durations():
    timeline = make_timeline((PREP, 60), (CALOT, 30), (PREP, 20))
    return tabulate_durations({"a": replace(timeline, not_assessed=(CLIP,))}).set_index("step")


def test_tabulate_durations_sums_repeated_step(durations):
    assert durations.loc[PREP, ["occurrence_count", "total_s", "mean_s"]].tolist() == [2, 80, 40]


def test_tabulate_durations_gives_zero_for_skipped_step(durations):
    assert durations.loc[PACKAGING, "total_s"] == 0


def test_tabulate_durations_gives_nan_for_unassessed_step(durations):
    assert np.isnan(durations.loc[CLIP, "total_s"])


def test_manual_example_computes_median_per_step(tmp_path, monkeypatch):
    timelines = {f"case {s}": make_canonical_timeline(*[s] * 7) for s in (100, 200, 600)}
    write_table(tmp_path / "timelines.csv", timelines)
    monkeypatch.chdir(tmp_path)
    example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[0]
    exec(example, variables := {})
    assert variables["medians_s"].tolist() == [200] * 7
