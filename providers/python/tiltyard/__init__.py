"""The parts of Tiltyard that must touch PyTorch."""
