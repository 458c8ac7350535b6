"""Attention: by content, with several heads, and joined to a recurrent transition."""
