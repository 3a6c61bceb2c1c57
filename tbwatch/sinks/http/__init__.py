"""What the sinks over HTTP share: one client, its login, its replies, and writes of several requests."""
