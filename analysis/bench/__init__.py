"""raysweep beside the same methods written the usual way. `docs/results.md` gives the method and the figures."""
