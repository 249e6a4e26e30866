"""`make soak`: a real server under overload, competing clients, disconnections, and ten times the usual input."""
