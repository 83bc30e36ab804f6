"""What two or more middlewares share. Nothing here is public."""
