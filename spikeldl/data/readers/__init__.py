"""One module for each file format, and the cells and headers that they share."""
