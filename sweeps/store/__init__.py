"""The result store: immutable Parquet parts and one JSON file per run, in a folder or on S3."""
