"""Reading users' tables, and what their cells mean."""
