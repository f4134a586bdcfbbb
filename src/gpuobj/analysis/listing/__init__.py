"""What is in these files: targets, objects and kernels."""
