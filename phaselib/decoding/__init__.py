"""Decoding evidence into a timeline with a procedure's prior. This package imports no torch."""
