"""What `mcm status` shows of a store."""
