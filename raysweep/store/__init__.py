"""What a sweep keeps: parts, which are the truth, and the tables and manifests derived from them."""
