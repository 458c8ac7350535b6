"""One site: what it holds, the plates around it, and the errors that name it."""
