"""Sources and destinations that run in real time: pipes, cameras and network URLs."""
