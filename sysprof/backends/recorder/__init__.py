"""What the recorders of both systems share. Only `notes` imports polars, so that a recording starts quickly."""
