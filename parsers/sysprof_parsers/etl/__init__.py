"""The ETL format."""
