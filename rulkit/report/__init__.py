"""Results as CSV files, terminal tables and self-contained pages."""
