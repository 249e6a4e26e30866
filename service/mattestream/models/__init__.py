"""The matting networks: their registry, their files, and the store that loads them."""
