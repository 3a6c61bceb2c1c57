"""`tbwatch status`: from the state directory and the ends of event files. It writes nothing."""
