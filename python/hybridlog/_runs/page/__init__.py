"""`hybridlog report --html`."""
