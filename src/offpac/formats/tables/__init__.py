"""What CSV, xlsx, Parquet and DataFrames share: from a file to columns with roles."""
