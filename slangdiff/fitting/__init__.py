"""A shader as a picture: drawing it, and moving its constants until it matches another."""
