"""Old keywords and attributes, which each ``adapt`` adds to the native classes."""
