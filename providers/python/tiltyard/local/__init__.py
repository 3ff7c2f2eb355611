"""The local engine and trainer: one process that samples from a model and updates it."""
