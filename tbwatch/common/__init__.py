"""Small tools that know nothing of event files."""
