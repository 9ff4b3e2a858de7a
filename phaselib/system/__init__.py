"""Paths, atomic files and subprocesses."""
