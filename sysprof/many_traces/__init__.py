"""Many traces at once: each is reduced to small tables where it is read, and only those travel."""
