"""Fill a model in from normal graphs."""
