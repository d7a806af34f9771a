"""Take cells through the stages: build, prepare, run, record."""
