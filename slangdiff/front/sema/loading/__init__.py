"""From files to symbols."""
