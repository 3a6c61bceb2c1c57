"""The stats API: its wire format, the SQL store behind it, the server and the page."""
