"""Video files: opening them safely, reading them by time, and writing them."""
