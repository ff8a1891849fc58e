"""Whether something stands in the train's way."""
