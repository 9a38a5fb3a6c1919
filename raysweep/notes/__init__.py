"""Paper A's classifiers over notes. Nothing here needs Ray or spaCy."""
