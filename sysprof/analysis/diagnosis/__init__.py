"""The critical path of a subject, and the findings that it supports. docs/explain.md gives the rules."""
