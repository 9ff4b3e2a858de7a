from dataclasses import dataclass

import pytest
from hypothesis import given

from phaselib.serialization import deserialize, from_json, stored_keys, to_json
from phaselib.timeline import Timeline
from tests.strategies import any_timeline


@given(any_timeline)
def test_from_json_inverts_to_json_for_any_timeline(timeline):
    assert from_json(Timeline, to_json(timeline)) == timeline


def test_stored_keys_rejects_field_that_was_renamed_without_its_key():
    @dataclass
    class Renamed:
        probabilities: list[float]

    with pytest.raises(TypeError, match=r"\['chances', 'probabilities'\]"):
        stored_keys("chances")(Renamed)


def test_deserialize_names_nested_key_and_its_value():
    segment = {"start_s": 0, "end_s": "late", "step": "idle"}
    with pytest.raises(ValueError, match="in segments, end_s must be a number, not 'late'"):
        deserialize(Timeline, {"procedure": "cataract", "segments": [segment]})
