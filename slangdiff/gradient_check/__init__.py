"""`gradcheck`: derivatives against finite differences, and an account of any disagreement."""
