"""Scores of timelines against the truth, with no tolerance at boundaries. It imports no torch."""
