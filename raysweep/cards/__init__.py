"""A classifier as plain data, with its stored predictions, risks and rows. No model is loaded here."""
