"""The import path of version 1.0."""
