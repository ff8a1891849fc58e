"""Railways as a survey flight or an orthophoto shows them, with a gauge of a few pixels."""
