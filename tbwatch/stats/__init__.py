"""The stats API: its wire format, the server and the page."""
