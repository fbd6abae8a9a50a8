"""What the other analyses are built from."""
