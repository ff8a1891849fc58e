"""One package for each model, with its network, targets and loss."""
