"""Metrics, calibration, figures and reports."""
