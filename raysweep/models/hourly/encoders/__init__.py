"""Each takes (examples, hours, features), and gives the states that are pooled and the states that attention reads."""
