"""A batch passes through these modules between a loader, the ring and a rank."""
