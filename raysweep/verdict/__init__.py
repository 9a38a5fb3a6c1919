"""The six questions, answered from a model's audits. Nothing here needs Ray or spaCy."""
