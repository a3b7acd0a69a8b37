"""This sets up a process: its start, device, process group and random number generators."""
