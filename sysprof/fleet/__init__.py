"""Many traces at once: each is reduced to small tables where it is read, and those are summed up here."""
