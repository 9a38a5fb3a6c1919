"""raysweep beside the same methods written the usual way. `docs/performance.md` gives the method and the figures."""
