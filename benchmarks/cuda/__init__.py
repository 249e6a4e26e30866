"""The CUDA back end against plain PyTorch programs on the same GPU."""
