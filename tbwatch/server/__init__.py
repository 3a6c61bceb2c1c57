"""`tbwatch serve`: ingest, queries and the page, on FastAPI."""
