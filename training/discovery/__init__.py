"""Features that a run finds by itself: text weighting, steps for numbers, and crosses."""
