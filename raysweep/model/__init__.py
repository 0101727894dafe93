"""The plain PyTorch model, greedy decoding and export."""
