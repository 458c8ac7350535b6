"""What ``blocks`` lacks on purpose, with what to use instead."""

LEFT_OUT: dict[str, str] = {}
