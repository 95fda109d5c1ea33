"""Ways to run commands on a device and to move files to it."""
