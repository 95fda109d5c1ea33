"""Time the contenders on a device, with its meter sampling."""
