"""The classifiers, and what each can do. Nothing here needs Ray or spaCy."""
