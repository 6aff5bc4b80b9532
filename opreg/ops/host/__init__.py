"""Between arrays, files, host tensors and device tensors."""
