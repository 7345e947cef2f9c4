"""The intermediate representation. Its contract is at the top of `nodes`."""
