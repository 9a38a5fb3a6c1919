"""Language models that classify a note by being asked a question."""
