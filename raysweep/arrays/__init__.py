"""Documents, grids and stays as plain arrays, which Ray shares between workers without a copy."""
