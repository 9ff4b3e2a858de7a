"""Ratings, rubrics, complications, goals and committee reviews."""
