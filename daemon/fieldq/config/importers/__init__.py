"""Other programs' register maps, turned into profiles."""
