"""One package for each kind of device, with a function `open_backends`. Only the chosen one is imported."""
