"""How each network is trained: its samples, targets and loss terms."""
