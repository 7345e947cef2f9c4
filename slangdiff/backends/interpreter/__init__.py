"""The IR interpreter as a device."""
