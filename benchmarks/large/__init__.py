"""Workloads of the size that people really train, with peers written as an expert would write them."""
