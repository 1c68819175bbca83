"""The passes of a least-squares fit, as the core's fitting policy requests them."""
