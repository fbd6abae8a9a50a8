"""Which file holds a module's symbols."""
