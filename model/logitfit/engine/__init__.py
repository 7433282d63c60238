"""The data on the devices, and the compiled passes over it."""
