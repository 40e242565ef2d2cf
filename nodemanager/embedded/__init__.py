"""A stand-in for EC2 on loopback."""
