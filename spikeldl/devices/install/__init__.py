"""Find out what a device has, and put the runtime on it."""
