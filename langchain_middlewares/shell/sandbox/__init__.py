"""The execution policies that confine a shell."""
