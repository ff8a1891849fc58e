"""Training and export, in PyTorch."""
