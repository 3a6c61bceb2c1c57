"""`make stress`: kills, a full disk and a soak, under live trainers."""
