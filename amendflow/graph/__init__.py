"""Nodes, their edges and times, and splits."""
