"""Readers for the fixed formats of annotation tools and public data sets."""
