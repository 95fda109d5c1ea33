"""From an ANN to a spiking network that fires rarely."""
