"""Windows: WPR and ETL."""
