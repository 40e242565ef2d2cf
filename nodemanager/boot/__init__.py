"""What a node is given at launch."""
