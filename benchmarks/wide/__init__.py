"""`make bench-wide`: every feature through every interface, at five sizes, against what a user would write."""
