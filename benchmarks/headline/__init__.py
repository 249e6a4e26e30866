"""`make bench`: the headline ratios."""
