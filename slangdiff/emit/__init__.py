"""From IR to text, naming no target."""
