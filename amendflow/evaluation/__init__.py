"""Scores as serving gives them, drift, and the champion's challenge."""
