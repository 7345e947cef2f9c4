"""What a host and a kernel agree on."""
