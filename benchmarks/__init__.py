"""Measurements beside the peers. They write the tables and figures in doc/results."""
