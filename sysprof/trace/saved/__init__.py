"""The saved format: a folder of Parquet files with a manifest."""
