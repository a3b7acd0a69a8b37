"""These modules work with the trackers' own Python packages."""
