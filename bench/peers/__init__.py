"""The peers, each with its fastest options and input format."""
