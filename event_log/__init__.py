"""The durable record: Parquet segments, file import and export."""
