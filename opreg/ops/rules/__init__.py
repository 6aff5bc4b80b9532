"""What the op families share, each thing once. Nothing here is an op."""
