"""Shared benchmark helpers: servers, browsers, synthetic input and baselines."""
