"""Planning and running an evaluation."""
