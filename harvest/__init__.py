"""Sources in, recordings and their metadata out."""
