"""Turning raw columns into model inputs, the same way in training and in serving. No torch."""
