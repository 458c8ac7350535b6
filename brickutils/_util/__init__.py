"""Plain Python: small helpers and configuration."""
