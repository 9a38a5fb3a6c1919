"""Paper A's classifiers, which pool an encoder's states by attention."""
