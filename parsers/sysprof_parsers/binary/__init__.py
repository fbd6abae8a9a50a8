"""What the formats share to read bytes: every read is checked against its bounds."""
