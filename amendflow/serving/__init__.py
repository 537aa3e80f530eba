"""Using a trained student. Nothing here imports torch."""
