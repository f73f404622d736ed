"""Where images come from: folders and manifests, read in place, and archives, Parquet files and arrays, unpacked."""
