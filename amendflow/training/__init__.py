"""The one fit loop, and the batches and tensors that feed it."""
