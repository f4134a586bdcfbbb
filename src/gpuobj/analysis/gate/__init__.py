"""A project's whole policy for its GPU code, as one gate."""
