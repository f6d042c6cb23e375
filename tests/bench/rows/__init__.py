"""Measures the rows of the table. Each function measures one, and yields its findings."""
