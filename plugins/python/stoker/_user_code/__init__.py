"""This finds and imports the user's code, as it was at the run's launch."""
