"""Layers, losses, the one fit loop, and the batches and tensors that feed it."""
