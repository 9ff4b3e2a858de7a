"""Inferring the mapping of a spreadsheet, and reading its cases by that mapping."""
