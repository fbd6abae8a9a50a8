"""The parts of a tab. Each paints only its visible lines, from data that a worker fetched."""
