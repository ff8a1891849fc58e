"""A page that summarizes a ride: its footage, results, events and most uncertain frames."""
