"""The tables that derive from the events of an ETL."""
