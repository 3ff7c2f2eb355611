"""Tiltyard's Python: the local engine, the trainers' adapters and their client, and what tools and rewards run."""
