"""Profiles that other tools wrote. They hold named samples and little else, so they need no assembly."""
