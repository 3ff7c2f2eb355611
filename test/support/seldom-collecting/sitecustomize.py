"""Looking for garbage is a quarter of what it costs to import PyTorch, and more of veRL and vLLM."""

import gc

gc.set_threshold(200_000, 50, 100)
