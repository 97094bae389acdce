"""Gets planned fits trained and stored, in this process or on Ray."""
