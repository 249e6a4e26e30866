"""The layout and trimming options against Pillow and FFmpeg, and `/api/remove` against `rembg s`."""
