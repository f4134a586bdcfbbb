"""What changed between two builds, and whether that should fail a CI job."""
