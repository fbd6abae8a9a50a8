"""What many traces have in common, and which of them differ."""
