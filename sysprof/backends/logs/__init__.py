"""Lays the lines of an application's log on a trace's timeline."""
