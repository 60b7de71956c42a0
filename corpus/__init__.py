"""Records, Arrow schemas, the Parquet store, reading audio and tables, and export."""
