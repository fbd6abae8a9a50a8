"""What the formats share to make columns: growing arrays and bulk decoding."""
