"""The rows of the table. Each function measures one, and gives its findings."""
