"""What ``import blocks`` gives."""
