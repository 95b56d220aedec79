"""Seeded random problems on awkward data, judged by an independent solve and by invariances."""
