"""From the Capture of either system to keyed tables."""
