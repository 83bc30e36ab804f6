"""What one thread knows: the values found so far, and their placeholders."""
