"""The signature scan, for GPU code that nothing declares."""
