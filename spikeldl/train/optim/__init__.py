"""The training loop, its optimiser and its time budget."""
