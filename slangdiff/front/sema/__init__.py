"""Names, types, overloads, generics, conformance and differentiability: from syntax to a checked `Program`."""
