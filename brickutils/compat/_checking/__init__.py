"""``brickutils check``: reading a project for what would stop it."""
