"""Feedback computed from timelines alone."""
