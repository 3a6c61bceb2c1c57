"""What tbwatch says about itself: logs, metrics and health."""
