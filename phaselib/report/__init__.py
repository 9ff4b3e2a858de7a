"""Comparison results as text, tables and drawings, shared by pages, commands and the PDF."""
