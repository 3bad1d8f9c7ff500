"""What a rank records for `hybridlog report`: its files, and the events in them."""
