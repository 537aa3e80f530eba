"""The stages of a run, as plain functions: prepare, teach, distil, evaluate."""
