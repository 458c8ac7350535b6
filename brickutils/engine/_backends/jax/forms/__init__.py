"""The JAX form of each Op. Importing a module of this folder registers its own with `lower`."""
