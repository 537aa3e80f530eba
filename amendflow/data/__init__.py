"""Graphs: built-in data sets, users' tables, splits and propagation."""
