"""The data that the checker works on."""
