"""Settings, the server, health checks and the admin."""
