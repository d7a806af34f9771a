"""What toolkits, drivers, torch builds and GPUs can do together."""
