"""From items to a store."""
