"""Real jobs that are slow for a known reason, and healthy ones, for the `pace` of the report."""
